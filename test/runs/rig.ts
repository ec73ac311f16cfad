import { expect, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { createRuns, createRunWorker } from "../../src/runs/index.js";
import { collect } from "../support/collect.js";
import { silent, steps } from "./graphs.js";

/** Holds the steps named `at` until `open()`, or until their run is aborted. */
export function gate(at = "b") {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  const [ran, signals] = [[], []];
  async function visit(name, { signal }) {
    ran.push(name);
    if (name !== at) return;
    signals.push(signal);
    await Promise.race([
      opened,
      new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason))),
    ]);
  }
  return { visit, open, ran, signals, reached: (times = 1) => expect.poll(() => signals.length).toBe(times) };
}

/** Savers, workers and callers on one prefix, each with its own connections, until the test ends. */
export function deployment({ url, connection }: { url: string; connection?: object }, saverOptions: any = {}) {
  const prefix = saverOptions.prefix ?? `test-${crypto.randomUUID().slice(0, 8)}`;
  function saver(options = {}) {
    const made = new RedisDeltaSaver(url, { prefix, connection, ...saverOptions, ...options });
    onTestFinished(() => made.end());
    return made;
  }
  function caller(own = saver()) {
    const made = createRuns({ saver: own, url, connection });
    onTestFinished(() => made.close());
    return made;
  }
  async function worker(graphsOf, options = {}, own = saver()) {
    const settings = { saver: own, url, connection, graphs: graphsOf(own), logger: silent, graceMs: 0, ...options };
    const made = await createRunWorker(settings);
    onTestFinished(() => made.close());
    return made;
  }
  const own = saver();
  const runs = caller(own);
  return {
    prefix,
    saver: own,
    runs,
    newSaver: saver,
    caller,
    worker,
    /** Starts a run, and resolves to it once it has ended. */
    finish: async (threadId, options) => runs.wait(threadId, (await runs.start(threadId, options)).runId),
    events: (threadId, runId, options?) => collect<any>(runs.join(threadId, runId, options)),
    done: async (thread_id = "t") => (await steps(own).getState({ configurable: { thread_id } })).values.done,
  };
}

/** A deployment whose worker holds its runs at step b. */
export async function gated(server, { saver = {}, worker = {}, graph = {} } = {}) {
  const app = deployment(server, saver);
  const held = gate();
  const first = await app.worker((own) => ({ steps: steps(own, held.visit, graph) }), worker);
  return { ...app, ...held, first };
}
