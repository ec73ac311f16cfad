import { afterAll, beforeAll, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { rebuildIndexes } from "../../src/owners/rebuild.js";
import { asUser, RULES } from "../faults/support/acl-user.js";
import { collect } from "../support/collect.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { as, codeOf, gate, idsOf, indexKey, ODD_OWNERS, OWNED, pagesOf, slowGraph, start } from "./support.js";

let cluster, admin, saver;
beforeAll(async () => {
  cluster = await startCluster();
  admin = cluster.client();
  const { url, connection } = await asUser(cluster, "app", [...RULES.saver, ...RULES.cluster]);
  saver = await RedisDeltaSaver.fromUrl(url, { ...OWNED, connection });
});
afterAll(async () => {
  await saver?.end();
  admin?.disconnect();
  await cluster?.stop();
});

it("lists, names, rebuilds and erases across shards, as the documented ACL user", async () => {
  const owners = ODD_OWNERS.slice(0, 3).map(String);
  const idsFor = (owner: string) => Array.from({ length: 12 }, (_, at) => `${owner}/${at}`).toSorted();
  await Promise.all(owners.flatMap((owner) => idsFor(owner).map((id) => start(saver, owner, id))));
  for (const node of cluster.nodes) expect(await node.admin.dbsize()).toBeGreaterThan(0);
  await saver.setThreadInfo("42/0", { title: "Refund" });
  await idsOf(saver, "42");
  await admin.del(indexKey("langgraph", "42"));
  const rebuilt = await rebuildIndexes(saver.keyspace, saver.keyspace.operation("reindex", undefined, { paged: true }));
  expect(rebuilt).toEqual({ threads: 36, added: 12, removed: 0 });

  for (const owner of owners) {
    expect((await pagesOf(saver, owner, 5)).flat().toSorted()).toEqual(idsFor(owner));
    const held = gate();
    const run = codeOf(slowGraph(saver, held.pass).invoke({ said: [] }, as(owner, idsFor(owner)[0])));
    await held.reached;
    expect(await saver.deleteThreads({ owner })).toEqual({ deleted: 12 });
    held.open();
    expect(await run).toBe("THREAD_ERASED");
  }
  expect(await collect(saver.listThreads())).toEqual([]);
});

it("starts, lists and erases an owner's threads while the index's slot moves", async () => {
  await start(saver, "ann", "before");
  const { slot, owner: from } = await cluster.placeOf(indexKey("langgraph", "ann"));
  const finish = await cluster.beginMove(
    slot,
    from,
    cluster.nodes.find((node) => node !== from),
  );
  expect(await idsOf(saver, "ann")).toEqual(["before"]);
  const started = start(saver, "ann", "during");
  await finish();
  await started;
  expect(await saver.deleteThreads({ owner: "ann" })).toEqual({ deleted: 2 });
});
