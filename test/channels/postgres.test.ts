import { deltaChannelHistoryTests } from "@langchain/langgraph-checkpoint-validation";
import { describe, expect, test } from "vitest";
import { checkChannels, withDiffChains } from "../../src/index.js";
import { hasPostgres, usePostgres } from "../support/use-postgres.js";
import { delta, diff, echo, historyOf, range, thread, valuesOf } from "./graphs.js";
import { wrapperSuite } from "./wrapper-suite.js";

describe.skipIf(!hasPostgres)("PostgresSaver", () => {
  const postgres = usePostgres();
  const create = () => postgres.saver();
  const table = (saver, name) => `${saver.options.schema}.${name}`;
  const drop = (saver, id) =>
    saver.pool.query(`DELETE FROM ${table(saver, "checkpoints")} WHERE checkpoint_id = $1`, [id]);
  async function bytes(saver) {
    const sum = (name) => `(SELECT coalesce(sum(octet_length(blob)), 0) FROM ${table(saver, name)})`;
    const { rows } = await saver.pool.query(`SELECT ${sum("checkpoint_blobs")} + ${sum("checkpoint_writes")} AS bytes`);
    return Number(rows[0].bytes);
  }

  wrapperSuite({ create, bytes, drop });

  deltaChannelHistoryTests({
    checkpointerName: "withDiffChains(PostgresSaver)",
    createCheckpointer: async () => withDiffChains(await create()),
  });

  test("setup() and end() work on the wrapper", async () => {
    const saver = withDiffChains(postgres.connect());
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
    const saver = await create();
    expect((await checkChannels(echo(delta(), saver))).problems).toMatchObject([{ code: "SLOW_HISTORY" }]);
    expect((await checkChannels(echo(delta(), withDiffChains(saver)))).problems).toEqual([]);
  });
});
