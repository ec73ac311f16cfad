import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { deltaChannelHistoryTests } from "@langchain/langgraph-checkpoint-validation";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { checkChannels } from "../../src/channels/check-channels.js";
import { withDiffChains } from "../../src/channels/with-diff-chains.js";
import { findPostgres, startPostgres } from "../support/postgres-server.js";
import { delta, diff, echo, historyOf, range, thread, valuesOf } from "./graphs.js";
import { wrapperSuite } from "./wrapper-suite.js";

// In CI a missing server fails in `beforeAll`.
const skipped = !findPostgres() && process.env.CI !== "true";
if (skipped) console.warn("PostgreSQL is not installed, so the tests of withDiffChains(PostgresSaver) are skipped.");

describe.skipIf(skipped)("PostgresSaver", () => {
  let server, shared;
  let schemas = 0;
  beforeAll(async () => {
    server = await startPostgres();
    shared = PostgresSaver.fromConnString(server.url);
  });
  afterAll(async () => {
    // A connection that is still closing hears of the shutdown.
    shared?.pool.on("error", () => {});
    await shared?.end();
    await server?.stop();
  });

  async function create() {
    const saver = new PostgresSaver(shared.pool, undefined, { schema: `s${schemas++}` });
    await saver.setup();
    return saver;
  }
  const table = (saver, name) => `${saver.options.schema}.${name}`;
  const drop = (saver, id) =>
    shared.pool.query(`DELETE FROM ${table(saver, "checkpoints")} WHERE checkpoint_id = $1`, [id]);
  async function bytes(saver) {
    const sum = (name) => `(SELECT coalesce(sum(octet_length(blob)), 0) FROM ${table(saver, name)})`;
    const { rows } = await shared.pool.query(
      `SELECT ${sum("checkpoint_blobs")} + ${sum("checkpoint_writes")} AS bytes`,
    );
    return Number(rows[0].bytes);
  }

  wrapperSuite({ create, bytes, drop });

  deltaChannelHistoryTests({
    checkpointerName: "withDiffChains(PostgresSaver)",
    createCheckpointer: async () => withDiffChains(await create()),
  });

  test("setup() and end() work on the wrapper", async () => {
    const saver = withDiffChains(PostgresSaver.fromConnString(server.url));
    await saver.setup();
    expect(await echo(diff(), saver).invoke({ log: ["q"] }, thread())).toEqual({ log: ["q", "r1"] });
    await saver.end();
    await expect(saver.getTuple(thread())).rejects.toThrow("after calling end");
  });

  test("a DeltaChannel's missing ancestor is an error", async () => {
    const saver = await create();
    const graph = echo(delta(), withDiffChains(saver));
    for (const i of range(3)) await graph.invoke({ log: [i] }, thread());
    await drop(saver, (await historyOf(graph))[3].config.configurable.checkpoint_id);
    await expect(valuesOf(graph)).rejects.toMatchObject({ code: "ANCESTOR_MISSING" });
  });

  test("the check points an unwrapped DeltaChannel to the wrapper", async () => {
    expect((await checkChannels(echo(delta(), shared))).problems).toMatchObject([{ code: "SLOW_HISTORY" }]);
    expect((await checkChannels(echo(delta(), withDiffChains(shared)))).problems).toEqual([]);
  });
});
