import { subscribe } from "node:diagnostics_channel";
import { type BaseCheckpointSaver, emptyCheckpoint, uuid6 } from "@langchain/langgraph-checkpoint";
import { percentile } from "../measure/sampling.js";
import { openEmpty, type Subject } from "../measure/subject.js";
import { bytes, count, ms } from "../report/units.js";
import { type Section, table } from "../section.js";
import { Prose } from "../workloads/prose.js";

const EDITS = 10;
const ROUNDS = 9;
const THREADS = 100;

/** A function that stores each state that it is given as the next checkpoint of one thread, and says how long that took. */
function threadOn(saver: BaseCheckpointSaver): (values: Record<string, unknown>) => Promise<number> {
  let parent: object = { configurable: { thread_id: uuid6(0) } };
  return async (channel_values) => {
    const start = performance.now();
    parent = await saver.put(
      parent,
      { ...emptyCheckpoint(), channel_values },
      { source: "loop", step: 0, parents: {} },
      {},
    );
    return performance.now() - start;
  };
}

export async function measureEdits(job: Subject & { lengths: number[] }): Promise<number[]> {
  const { saver } = await openEmpty(job);
  const medians: number[] = [];
  for (const length of job.lengths) {
    const put = threadOn(saver);
    const prose = new Prose();
    const text = Buffer.from(Array.from({ length: EDITS }, () => prose.next(Math.ceil(length / EDITS))).join(""));
    const samples: number[] = [];
    for (let round = 0; round <= ROUNDS; round++) {
      for (let n = 0; n < EDITS; n++) text.write(uuid6(0).slice(-20), Math.floor(((n + round / 11) * length) / EDITS));
      samples.push(await put({ text: text.toString() }));
    }
    medians.push(percentile(samples.slice(1), 0.5));
  }
  return medians;
}

interface RowsResult {
  firstMs: number;
  laterMs: number;
  laterReadBytes: number;
  peakBytes: number;
}

export async function measureRows(job: Subject & { rows: number }): Promise<RowsResult> {
  const put = threadOn((await openEmpty(job)).saver);
  const rows = Array.from({ length: job.rows }, (_, id) => ({ id, name: `row ${id}`, score: id / 7 }));
  const firstMs = await put({ rows, step: 0 });
  let laterReadBytes = 0;
  subscribe("langgraph-redis-delta:operation", (event) => {
    laterReadBytes += (event as { bytesReceived: number }).bytesReceived;
  });
  await put({ rows, step: 1 });
  laterReadBytes = 0;
  const laterMs = await put({ rows, step: 2 });
  return { firstMs, laterMs, laterReadBytes, peakBytes: 1024 * process.resourceUsage().maxRSS };
}

function liveBytes(): number {
  // The second collection waits for the buffers that the first one found dead.
  globalThis.gc!();
  globalThis.gc!();
  return process.memoryUsage().heapUsed + process.memoryUsage().arrayBuffers;
}

export async function measureLimits(
  job: Subject & { cacheBytes: number },
): Promise<{ heldBytes: number; refusalMs: number }> {
  const saver = (await openEmpty(job)).newSaver!({ cache: { maxBytes: job.cacheBytes } });
  const shared = Array.from({ length: 40 }).reduce<unknown>((inner) => [inner, inner], { leaf: 1 });
  const start = performance.now();
  const code = await threadOn(saver)({ shared }).catch((error: { code: string }) => error.code);
  const refusalMs = performance.now() - start;
  if (code !== "LIMIT_EXCEEDED") throw new Error(`The value was not refused for its size: ${code}`);
  const floats = (seed: number): number[] => Array.from({ length: job.cacheBytes / 800 }, (_, n) => seed + n / 7);
  for (let n = 0; n < THREADS; n++) await threadOn(saver)({ floats: floats(n) });
  const full = liveBytes();
  await saver.end();
  return { heldBytes: full - liveBytes(), refusalMs };
}

interface Data {
  edits: { length: number; putMs: number }[];
  states: ({ rows: number } & RowsResult)[];
  limits: { cacheBytes: number; heldBytes: number; refusalMs: number }[];
}

const section: Section<Data> = {
  title: "Large values",
  method:
    "Times are of a whole `put`. The string has ten edits of 20 characters. The rows are `{ id, name, score }`, and a later `put` changes only a number beside them. The value that is refused is a pair of references to a pair, 40 levels deep.",
  async measure(bench) {
    const lengths = [bench.size(1_000_000), bench.size(10_000_000)];
    const medians = (await bench.run(measureEdits, "ours", { lengths })) ?? [];
    const states: Data["states"] = [];
    for (const rows of [bench.size(400_000), bench.size(1_100_000)]) {
      const result = await bench.run(measureRows, "ours", { rows });
      if (result) states.push({ rows, ...result });
    }
    const cacheBytes = bench.size(8_000_000);
    const limits = await bench.run(measureLimits, "ours", { cacheBytes });
    const edits = medians.map((putMs, i) => ({ length: lengths[i]!, putMs }));
    return { edits, states, limits: limits ? [{ cacheBytes, ...limits }] : [] };
  },
  tables: ({ edits, states, limits }) => [
    table("A string with ten edits", edits, { String: (row) => bytes(row.length), Put: (row) => ms(row.putMs) }),
    table("A state of small rows", states, {
      Rows: (row) => count(row.rows),
      "First put": (row) => ms(row.firstMs),
      "A later put": (row) => ms(row.laterMs),
      "Read for it": (row) => bytes(row.laterReadBytes),
      "Peak memory": (row) => bytes(row.peakBytes),
    }),
    table("Limits", limits, {
      "Cache bound": (row) => bytes(row.cacheBytes),
      "Held, with arrays of floats": (row) => bytes(row.heldBytes),
      "Refusing shared references": (row) => ms(row.refusalMs),
    }),
  ],
};
export default section;
