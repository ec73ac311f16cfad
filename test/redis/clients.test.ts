import { Cluster, Redis } from "ioredis-5";
import { createClient, createClientPool, createSentinel, RESP_TYPES } from "redis";
import { describe, expect, it } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { asUser, RULES } from "../faults/support/acl-user.js";
import { nodeRedis } from "../faults/support/clients.js";
import { borrow, failureOf, forSuite, newPrefix, open } from "../faults/support/fixtures.js";
import { turnsOf } from "../faults/support/ledger.js";
import { tour } from "../faults/support/tour.js";
import { takeTurn } from "../faults/support/workload.js";
import { threadConfig } from "../support/scripted-thread.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { startNode } from "../support/servers/redis-node.js";

const server = forSuite(() => startNode());
const cluster = forSuite(() => startCluster());

async function tourWith(deployment, client, keyPrefix = "") {
  const prefix = `langgraph:${newPrefix()}`;
  await tour(borrow(client, { prefix }), await open(deployment, { prefix: keyPrefix + prefix }));
}

describe("ioredis 5", () => {
  it("serves one server", () => tourWith(server, new Redis(server.url)));
  it("serves a Cluster", () => tourWith(cluster, new Cluster([{ host: "127.0.0.1", port: cluster.nodes[0].port }])));
});

it("refuses an ioredis Sentinel client that would miss a failover", () => {
  const client = new Redis({ sentinels: [{ host: "127.0.0.1", port: server.port }], name: "main", lazyConnect: true });
  const named = { code: "INVALID_OPTION", message: expect.stringContaining("failoverDetector: true") };
  expect(() => new RedisDeltaSaver(client)).toThrow(expect.objectContaining(named));
});

describe.each([4, 5, 6] as const)("node-redis %i", (version) => {
  it("serves one server, as the documented ACL user", async () => {
    const user = await asUser({ ...server, nodes: [server] }, "app", RULES.saver);
    await tourWith(server, await nodeRedis(user, {}, version));
  });

  it("serves a Cluster", async () => tourWith(cluster, await nodeRedis(cluster, {}, version)));

  it("follows a slot while it moves, and once it has moved", async () => {
    const saver = borrow(await nodeRedis(cluster, {}, version), { prefix: newPrefix() });
    const id = `moving-${version}`;
    await takeTurn(saver, id, "a");
    const { slot, owner } = await cluster.placeOf(id);
    const finish = await cluster.beginMove(
      slot,
      owner,
      cluster.nodes.find((node) => node !== owner),
    );
    await Promise.all([takeTurn(saver, id, "b"), new Promise((resolve) => setTimeout(resolve, 200)).then(finish)]);
    expect(await turnsOf(saver, id)).toEqual(["a", "b"]);
  });
});

describe("node-redis", () => {
  it("may have a keyPrefix, RESP2, a type mapping and no offline queue", async () => {
    const typeMapping = { [RESP_TYPES.NUMBER]: String, [RESP_TYPES.BLOB_STRING]: Buffer };
    const options = { keyPrefix: "[app]*:", RESP: 2, disableOfflineQueue: true, commandOptions: { typeMapping } };
    await tourWith(server, await nodeRedis(server, options), options.keyPrefix);
  });

  it("may have a keyPrefix on a Cluster", async () =>
    tourWith(cluster, await nodeRedis(cluster, { keyPrefix: "app:" }), "app:"));

  it("may be in version 4's legacyMode", async () =>
    tourWith(server, await nodeRedis(server, { legacyMode: true }, 4)));

  it("is told to connect, may do so later, and stays open after end()", async () => {
    const client = createClient({ url: server.url });
    const saver = borrow(client, { prefix: newPrefix() });
    const error = await failureOf(saver.getTuple(threadConfig()));
    expect(error).toMatchObject({ code: "CONNECTION_FAILED", message: expect.stringContaining("connect()") });
    await Promise.all([client.connect(), takeTurn(saver, "t", "a")]);
    await saver.end();
    expect(await client.ping()).toBe("PONG");
  });

  it("is refused as a pool, a Sentinel or a promise", () => {
    const sentinel = createSentinel({ name: "main", sentinelRootNodes: [{ host: "127.0.0.1", port: server.port }] });
    for (const other of [createClientPool({ url: server.url }), sentinel]) {
      expect(() => new RedisDeltaSaver(other as any)).toThrow("must be a Redis URL");
    }
    expect(() => new RedisDeltaSaver(Promise.resolve() as any)).toThrow("await it");
  });
});
