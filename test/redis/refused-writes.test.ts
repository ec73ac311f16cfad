import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { asUser } from "../faults/support/acl-user.js";
import { nodeRedis, SAVERS } from "../faults/support/clients.js";
import { borrow, failureOf, forSuite, forTest, open } from "../faults/support/fixtures.js";
import { collect } from "../support/collect.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { startNode, until } from "../support/servers/redis-node.js";

const READER = ["on", ">password", "%R~*", "+@all", "-@write"];

/** Each makes a server refuse writes, and may return another way to reach it. */
const REFUSALS = {
  "after a failed snapshot": async ({ admin, info }) => {
    const [, dir] = await admin.config("GET", "dir");
    await rm(join(dir, "dump.rdb"), { force: true });
    await mkdir(join(dir, "dump.rdb"));
    await admin.config("SET", "save", "3600 1");
    await admin.bgsave();
    await until(async () => (await info("rdb_last_bgsave_status")) === "err");
  },
  "at maxmemory": async ({ admin }) => void (await admin.config("SET", "maxmemory", 1)),
  "under min-replicas-to-write": async ({ admin }) => void (await admin.config("SET", "min-replicas-to-write", 1)),
  "for a user without writing commands": (server) =>
    asUser({ ...server, nodes: [server] }, "reader", ["on", ">password", "~*", "+@all", "-@write"]),
  "for a user with read-only keys": (server) => asUser({ ...server, nodes: [server] }, "reader", READER),
};

async function expectReads(saver) {
  for (const _time of ["first", "again"]) expect(await readValues(saver, threadConfig())).toEqual({ n: 1 });
  expect(await collect(saver.list(threadConfig()))).toHaveLength(1);
  expect(await collect(saver.listThreads())).toHaveLength(1);
}

describe.each(Object.entries(REFUSALS))("%s", (_name, refuse: any) => {
  const place = forSuite(async () => {
    const server = await startNode();
    const writer = new RedisDeltaSaver(server.url);
    await putValues(writer, threadConfig(), { n: 1 });
    await writer.end();
    return (await refuse(server)) ?? server;
  });

  it.each(SAVERS)("a new saver with %s reads, and cannot write", async (_client, connect) => {
    const saver = await connect(place, { timeoutMs: 3000 });
    await expectReads(saver);
    const { code } = await failureOf(putValues(saver, threadConfig("other"), { n: 2 }));
    expect(["REDIS_ERROR", "OUT_OF_MEMORY", "TIMEOUT", "ACCESS_DENIED"]).toContain(code);
  });
});

it("a user with read-only keys reads a Cluster, and is told that it may not write", async () => {
  const cluster = await forTest(startCluster());
  await putValues(await open(cluster), threadConfig(), { n: 1 });
  const reader = await asUser(cluster, "reader", READER);
  const defaults = { username: "reader", password: "password" };
  for (const saver of [await open(reader), borrow(await nodeRedis(reader, { defaults }))]) {
    await expectReads(saver);
    expect(await failureOf(putValues(saver, threadConfig(), { n: 2 }))).toMatchObject({ code: "ACCESS_DENIED" });
  }
});
