import { MemorySaver } from "@langchain/langgraph-checkpoint";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { afterAll, beforeAll } from "vitest";
import { collect } from "../support/collect.js";
import { comparableTuple } from "../support/comparable.js";
import { findPostgres, startPostgres } from "../support/postgres-server.js";
import { threadConfig } from "../support/scripted-thread.js";

// In CI a missing server fails in `beforeAll`.
export const hasPostgres = findPostgres() !== undefined || process.env.CI === "true";
if (!hasPostgres) console.warn("PostgreSQL is not installed, so the moves to and from PostgresSaver are skipped.");

export const OTHER_SAVERS = hasPostgres ? ["MemorySaver", "PostgresSaver"] : ["MemorySaver"];

/** One PostgreSQL for the file. The result makes an empty saver of the kind named. */
export function useOtherSavers() {
  let server, shared;
  let schemas = 0;
  beforeAll(async () => {
    if (!hasPostgres) return;
    server = await startPostgres();
    shared = PostgresSaver.fromConnString(server.url);
  });
  afterAll(async () => {
    // A connection that is still closing hears of the shutdown.
    shared?.pool.on("error", () => {});
    await shared?.end();
    await server?.stop();
  });
  return async (kind: string, Postgres = PostgresSaver) => {
    if (kind === "MemorySaver") return new MemorySaver();
    const saver = new Postgres(shared.pool, undefined, { schema: `s${schemas++}` });
    await saver.setup();
    return saver;
  };
}

/** Every checkpoint of a thread, oldest first, whatever order the saver lists them in. */
export async function tuplesOf(saver, threadId = "t") {
  const tuples = await collect<any>(saver.list(threadConfig(threadId)));
  return tuples.sort((a, b) => (a.checkpoint.id < b.checkpoint.id ? -1 : 1)).map(comparableTuple);
}

/** Makes a saver's `getTuple` wait, from its `nth` call on, until `release`. */
export function holdReads(saver, nth: number) {
  const getTuple = saver.getTuple.bind(saver);
  let release, reach;
  const released = new Promise((resolve) => (release = resolve));
  const reached = new Promise((resolve) => (reach = resolve));
  let calls = 0;
  const held = Object.create(saver);
  held.getTuple = async (config) => {
    if (++calls >= nth) await (reach(), released);
    return getTuple(config);
  };
  return { held, reached, release };
}
