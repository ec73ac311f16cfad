import { channel } from "node:diagnostics_channel";
import { context, metrics, SpanKind, SpanStatusCode } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { enableOpenTelemetry } from "../../src/opentelemetry/index.js";
import { RedisStore } from "../../src/store/index.js";
import { collect } from "../support/collect.js";
import { chat } from "../support/graphs.js";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";

const redis = useRedis();
beforeAll(() => void context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable()));
afterAll(() => context.disable());

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

function observe(options = {}) {
  const [exporter, reader] = [new InMemorySpanExporter(), new Reader()];
  const tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  const meterProvider = new MeterProvider({ readers: [reader] });
  const disable = enableOpenTelemetry({ tracerProvider, meterProvider, ...options });
  onTestFinished(disable);
  return {
    disable,
    meterProvider,
    spans: () => exporter.getFinishedSpans().filter(({ name }) => name.startsWith("langgraph-redis-delta ")),
    /** Runs `work` under a span of the application's, and resolves to that span's id. */
    request: (work) =>
      tracerProvider.getTracer("app").startActiveSpan("request", async (span) => {
        await work();
        span.end();
        return span.spanContext().spanId;
      }),
    async points(): Promise<Record<string, any[]>> {
      const all = (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
      return Object.fromEntries(all.map(({ descriptor, dataPoints }) => [descriptor.name, dataPoints]));
    },
  };
}

const operationOf = ({ attributes }) => attributes["db.operation.name"];

it("puts each call under its own caller's span, while callers overlap and share round trips", async () => {
  const { spans, request } = observe();
  const [saver, store] = [redis.saver(), new RedisStore(redis.client)];
  const ids = await Promise.all([
    request(() => chat(saver, 0, 1)),
    request(() => Promise.all([store.put(["a"], "1", {}), collect(saver.list(threadConfig()))])),
    request(() => store.put(["a"], "2", {}).then(() => store.search(["a"]))),
  ]);
  const under = (id) => spans().filter((span) => span.parentSpanContext?.spanId === id);
  expect(ids.map((id) => new Set(under(id).map(operationOf)))).toEqual([
    new Set(["getTuple", "put", "putWrites"]),
    new Set(["store.put", "list"]),
    new Set(["store.put", "store.search"]),
  ]);
  expect(ids.flatMap(under)).toHaveLength(spans().length);
});

it("gives a span and the metrics the event's time and costs", async () => {
  const { spans, points } = observe();
  const costs = { durationMs: 1500, roundTrips: 2, bytesSent: 30, bytesReceived: 40 };
  channel("langgraph-redis-delta:operation").publish({ operation: "getTuple", cache: "hit", ...costs });
  const attributes = {
    "db.system.name": "redis",
    "db.operation.name": "getTuple",
    "langgraph_redis_delta.cache": "hit",
  };
  expect(spans().map(({ duration }) => duration[0] + duration[1] / 1e9)).toEqual([expect.closeTo(1.5, 2)]);
  expect(spans()[0].attributes).toEqual({
    ...attributes,
    "langgraph_redis_delta.round_trips": 2,
    "langgraph_redis_delta.bytes_sent": 30,
    "langgraph_redis_delta.bytes_received": 40,
  });
  expect(await points()).toMatchObject({
    "langgraph_redis_delta.operation.duration": [{ attributes, value: { count: 1, sum: 1.5 } }],
    "langgraph_redis_delta.round_trips": [{ value: 2 }],
    "langgraph_redis_delta.sent": [{ value: 30 }],
    "langgraph_redis_delta.received": [{ value: 40 }],
  });
});

it("does not report a model's error under a lock, or the wait for its holder, as the database's", async () => {
  const { spans, points } = observe();
  const saver = redis.saver();
  const holding = saver.withLock("t", async () => {
    await putValues(saver, threadConfig(), { n: 1 });
    throw new Error("The model failed");
  });
  await Promise.all([expect(holding).rejects.toThrow("model"), saver.withLock("t", () => {})]);
  const locks = spans().filter(({ name }) => name.endsWith("withLock"));
  expect(locks.map(({ kind, attributes }) => [kind, attributes["db.system.name"]])).toEqual([
    [SpanKind.INTERNAL, undefined],
    [SpanKind.INTERNAL, undefined],
  ]);
  const { "langgraph_redis_delta.operation.duration": calls, "langgraph_redis_delta.lock.wait": waits } =
    await points();
  expect(calls.map(operationOf)).toContain("put");
  expect(calls.filter((call) => operationOf(call) === "withLock" || call.attributes["error.type"])).toEqual([]);
  expect(waits.reduce((count, { value }) => count + value.count, 0)).toBe(2);
});

it.each(["continue", "break"])(
  "leaves out the time that a caller spends on a listed item, before a %s",
  async (end) => {
    const prefix = redis.prefix();
    const [writer, saver] = [redis.saver({ prefix }), redis.saver({ prefix })];
    await putValues(writer, threadConfig(), { n: 1 });
    // The jump of the clock would make its seal due.
    await writer.end();
    const { spans } = observe();
    const now = performance.now.bind(performance);
    const clock = vi.spyOn(performance, "now");
    onTestFinished(() => clock.mockRestore());
    for await (const _ of saver.list(threadConfig())) {
      clock.mockImplementation(() => now() + 3_600_000);
      if (end === "break") break;
    }
    expect(spans().map(operationOf)).toEqual(["list"]);
    expect(clock.getMockImplementation()).toBeDefined();
    expect(spans()[0].duration[0]).toBeLessThan(600);
  },
);

it("does not report an embedding model's time or failure as the database's", async () => {
  const { spans } = observe();
  const now = performance.now.bind(performance);
  let hours = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + hours * 3_600_000);
  onTestFinished(() => clock.mockRestore());
  async function embedDocuments(texts) {
    await new Promise(setImmediate);
    hours++;
    if (texts.includes("fails")) throw new Error("The model failed");
    return texts.map(() => [1, 2]);
  }
  const index = { dims: 2, fields: ["text"], embeddings: { embedDocuments } };
  const store = new RedisStore(redis.client, { prefix: redis.prefix(), index });
  await store.put(["a"], "1", { text: "works" });
  await store.search(["a"], { query: "works" });
  await expect(store.put(["a"], "2", { text: "fails" })).rejects.toThrow("model");
  expect(hours).toBe(3);
  expect(spans().map(operationOf)).toEqual(["store.put", "store.search", undefined]);
  expect(Math.max(...spans().map(({ duration }) => duration[0]))).toBeLessThan(600);
});

it("holds no user data, in calls that work or fail", async () => {
  const { spans, points } = observe();
  const [saver, store] = [redis.saver({ prefix: "secret" }), new RedisStore(redis.client, { prefix: "secret" })];
  const config = threadConfig("secret", { checkpoint_ns: "secret" });
  await saver.withLock("secret", () => putValues(saver, config, { secret: "secret" }));
  await store.put(["secret"], "secret", { secret: "secret" });
  await expect(saver.stats("secret 2")).rejects.toThrow("secret 2");
  await expect(saver.withLock("secret", () => Promise.reject(new Error("secret")))).rejects.toThrow("secret");

  const failed = spans().filter(({ status, kind }) => status.code === SpanStatusCode.ERROR && kind === SpanKind.CLIENT);
  expect(failed.map(({ attributes }) => attributes["error.type"])).toEqual(["THREAD_NOT_FOUND"]);
  const recorded = spans().map(({ name, attributes, status, events }) => ({ name, attributes, status, events }));
  const text = JSON.stringify([recorded, await points()]);
  expect(text).toMatch(/store\.put.*lock\.wait/);
  expect(text).not.toContain("secret");
});

it("finds a meter provider that is registered later", async () => {
  const { meterProvider, points } = observe({ meterProvider: undefined });
  await redis.saver().getTuple(threadConfig());
  metrics.setGlobalMeterProvider(meterProvider);
  onTestFinished(() => metrics.disable());
  await redis.saver().getTuple(threadConfig());
  expect((await points())["langgraph_redis_delta.operation.duration"]).toMatchObject([{ value: { count: 1 } }]);
});

it("makes no span without a parent when asked not to", async () => {
  const { spans, request } = observe({ requireParentSpan: true });
  await redis.saver().deleteThread("t");
  await request(() => redis.saver().getTuple(threadConfig()));
  expect(spans().map(operationOf)).toEqual(["getTuple"]);
});

it("reports once when enabled twice, and no longer once it is turned off", async () => {
  const [first, second] = [observe(), observe()];
  first.disable();
  await redis.saver().getTuple(threadConfig());
  second.disable();
  await redis.saver().getTuple(threadConfig());
  expect([first.spans().length, second.spans().length]).toEqual([0, 1]);
  expect(channel("langgraph-redis-delta:operation").hasSubscribers).toBe(false);
});

it("does not let a provider that throws end the process", async () => {
  const getMeter = vi.fn(() => {
    throw new Error("broken");
  });
  observe({ meterProvider: { getMeter } });
  expect(await redis.saver().getTuple(threadConfig())).toBeUndefined();
  expect(getMeter).toHaveBeenCalledOnce();
});
