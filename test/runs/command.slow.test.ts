import { expect, it } from "vitest";
import { hasRawControls, HOSTILE, useCommand } from "../cli/command.js";
import { go } from "./graphs.js";
import { gated } from "./rig.js";

const { keyspace, exec } = useCommand();
const runsCommand = (...args: string[]) =>
  exec(["runs", ...args, "--url", keyspace.redis.url, "--prefix", keyspace.prefix]);

it("lists runs, and cancels them on any worker", async () => {
  const { runs, reached, done } = await gated(keyspace.redis, { saver: { prefix: keyspace.prefix } });
  const started = [await runs.start("t", go()), await runs.start("t", go()), await runs.start(HOSTILE, go())];
  await reached(2);
  const [table, json, missing] = await Promise.all([
    runsCommand("list"),
    runsCommand("list", "--status", "running", "--json"),
    runsCommand("cancel", "t", "no-such-run"),
  ]);
  expect(table.lines.map((line) => line.split(" ")[0])).toEqual(["STATUS", "pending", "running"]);
  expect(hasRawControls(table.out)).toBe(false);
  expect(json.json()).toMatchObject([{ threadId: HOSTILE, runId: started[2].runId, status: "running" }]);
  expect(missing.code).toBe(3);

  expect((await runsCommand("cancel", "t", "--rollback")).lines).toEqual([`t: run ${started[1].runId} is cancelled`]);
  expect([(await runs.wait("t", started[0].runId)).status, await done()]).toEqual(["cancelled", undefined]);
});
