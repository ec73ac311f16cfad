// Attributes are picked from the event one by one, so that a field with user data cannot reach an exporter unasked.
import { type Attributes, type Meter, SpanKind, SpanStatusCode, type Tracer } from "@opentelemetry/api";
import type { OperationEvent } from "../redis/operation.js";

const OURS = "langgraph_redis_delta";
/** The SDK's default buckets are made for milliseconds. */
const SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];

/** These last as long as the application's own work does. */
const WAITS_FOR_WORK = new Set(["withLock", "streamWithLock", "run", "followRun", "waitForRun"]);

/** A lock's time and failures are those of whoever holds it, and a model's failure is the model's. */
function isDatabaseCall({ operation, error }: OperationEvent): boolean {
  return !WAITS_FOR_WORK.has(operation) && error !== "EMBEDDING_FAILED";
}

function attributesOf(event: OperationEvent): Attributes {
  const { operation, cache, error } = event;
  const attributes = isDatabaseCall(event)
    ? { "db.system.name": "redis", "db.operation.name": operation, [`${OURS}.cache`]: cache }
    : { [`${OURS}.operation`]: operation };
  return error === undefined ? attributes : { ...attributes, "error.type": error };
}

/** An event is published in its caller's asynchronous context, so the active span is the caller's. */
export function recordSpan(tracer: Tracer, event: OperationEvent): void {
  const end = Date.now();
  const attributes = {
    ...attributesOf(event),
    [`${OURS}.round_trips`]: event.roundTrips,
    [`${OURS}.bytes_sent`]: event.bytesSent,
    [`${OURS}.bytes_received`]: event.bytesReceived,
    ...(event.waitMs !== undefined && { [`${OURS}.lock.wait`]: event.waitMs / 1000 }),
  };
  const kind = isDatabaseCall(event) ? SpanKind.CLIENT : SpanKind.INTERNAL;
  const options = { kind, startTime: end - event.durationMs, attributes };
  const span = tracer.startSpan(`langgraph-redis-delta ${event.operation}`, options);
  if (event.error !== undefined) span.setStatus({ code: SpanStatusCode.ERROR, message: event.error });
  span.end(end);
}

export function recordMetrics(meter: Meter): (event: OperationEvent) => void {
  const seconds = (name: string, description: string) =>
    meter.createHistogram(`${OURS}.${name}`, { description, unit: "s", advice: { explicitBucketBoundaries: SECONDS } });
  const counter = (name: string, unit: string, description: string) =>
    meter.createCounter(`${OURS}.${name}`, { description, unit });
  const duration = seconds("operation.duration", "How long calls to the saver and the store took.");
  const wait = seconds("lock.wait", "How long calls waited for a thread's lock.");
  const roundTrips = counter("round_trips", "{round_trip}", "Round trips to Redis.");
  const sent = counter("sent", "By", "Bytes sent to Redis.");
  const received = counter("received", "By", "Bytes received from Redis.");
  return (event) => {
    const attributes = attributesOf(event);
    if (isDatabaseCall(event)) duration.record(event.durationMs / 1000, attributes);
    roundTrips.add(event.roundTrips, attributes);
    sent.add(event.bytesSent, attributes);
    received.add(event.bytesReceived, attributes);
    if (event.waitMs !== undefined) wait.record(event.waitMs / 1000, attributes);
  };
}
