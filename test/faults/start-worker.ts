import { onTestFinished } from "vitest";
import { createCompactionQueue, createCompactionWorker } from "../../src/worker/index.js";
import { PATIENT_MS } from "./fixtures.js";

/** A worker and its queue until the test ends, with the threads that it has compacted and the errors it has logged. */
export async function startWorker({ url, connection }: { url: string; connection?: object }, prefix, options = {}) {
  const [compacted, failures] = [[], []];
  const logger = {
    debug() {},
    warn() {},
    info: (fields) => fields.compacted + fields.pruned > 0 && compacted.push(fields.threadId),
    error: (fields, message) => message === "job failed" && failures.push(fields),
  };
  const place = { url, connection, prefix };
  const worker = await createCompactionWorker({ ...place, timeoutMs: PATIENT_MS, logger, backoffMs: 100, ...options });
  const queue = createCompactionQueue(place);
  onTestFinished(() => queue.close().then(() => worker.close()));
  return { queue, compacted, failures };
}
