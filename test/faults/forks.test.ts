import { expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { threadConfig } from "../support/scripted-thread.js";
import { startNode } from "../support/servers/redis-node.js";
import { forSuite, open } from "./support/fixtures.js";
import { Ledger, turnsOf } from "./support/ledger.js";
import { takeTurn } from "./support/workload.js";

const server = forSuite(() => startNode());
const config = threadConfig();

it("keeps both branches of two runs that start from one checkpoint", async () => {
  const ledger = new Ledger();
  const [left, right] = [ledger.watch(await open(server)), ledger.watch(await open(server))];
  await takeTurn(left, "t", "shared");
  const { checkpoint_id } = (await right.getTuple(config)).config.configurable;
  await Promise.all([takeTurn(left, "t", "left", { checkpoint_id }), takeTurn(right, "t", "right", { checkpoint_id })]);

  const reader = await open(server);
  const heads = await collect(reader.list(config, { filter: { step: 4 } }));
  const branches = await Promise.all(
    heads.map(({ checkpoint }) => turnsOf(reader, "t", { checkpoint_id: checkpoint.id })),
  );
  expect(branches.map(String).toSorted()).toEqual(["shared,left", "shared,right"]);
  await ledger.expectKept(reader);
});
