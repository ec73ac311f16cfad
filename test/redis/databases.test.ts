import { Redis } from "ioredis";
import { Redis as Redis5 } from "ioredis-5";
import { describe, expect, it } from "vitest";
import { openConnection } from "../../src/redis/open.js";
import { Operation } from "../../src/redis/operation.js";
import { nodeRedis } from "../faults/support/clients.js";
import { borrow, forSuite, forTest, newPrefix, open, PATIENT_MS } from "../faults/support/fixtures.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { startNode } from "../support/servers/redis-node.js";
import { startProxy } from "../support/servers/tcp-proxy.js";

const server = forSuite(() => startNode());

const scopeOf = (source) =>
  openConnection(source, { timeoutMs: PATIENT_MS }).learnScope(new Operation("test", undefined, PATIENT_MS, false));

it.each([
  ["ioredis 5", (url) => new Redis5(url)],
  ["ioredis 6", (url) => new Redis(url)],
  ...[4, 5, 6].map((version: any) => [`node-redis ${version}`, (url) => nodeRedis({ url }, {}, version)]),
] as any[])("the scope of %s is that of the database that its owner selected", async (_name, connect) => {
  const client = await connect(`${server.url}/1`);
  borrow(client);
  expect(await scopeOf(client)).toBe(await scopeOf(`${server.url}/1`));
  await client.select(2);
  expect(await scopeOf(client)).toBe(await scopeOf(`${server.url}/2`));
  expect(await scopeOf(client)).not.toBe(await scopeOf(`${server.url}/1`));
});

describe("a stand-in for node-redis", () => {
  it.each([
    [6, "", 3, {}],
    [6, "/1", 2, {}],
    [5, "/1", 0, {}],
    [4, "/1", 2, { legacyMode: true }],
  ] as const)("%i at %j uses the selected database %i, and closes with it", async (version, path, db, options: any) => {
    const own = await forTest(startNode());
    const proxy = await forTest(startProxy(own.port));
    const client = await nodeRedis({ url: proxy.url + path }, options, version);
    const saver = borrow(client);
    await (options.legacyMode ? client.v4 : client).select(db);
    await putValues(saver, threadConfig(), { n: 1 });
    proxy.forget();
    expect(await readValues(saver, threadConfig())).toEqual({ n: 1 });
    await putValues(saver, threadConfig("late"), { n: 2 });
    expect(await readValues(await open({ url: `${own.url}/${db}` }), threadConfig("late"))).toEqual({ n: 2 });
    await (client.destroy ? client.destroy() : client.disconnect());
    await expect.poll(() => own.info("connected_clients")).toBe("2");
  });

  it("uses the database of a Valkey Cluster", async () => {
    const cluster = await forTest(startCluster({ flavor: "valkey", args: ["--cluster-databases", "4"] }));
    const proxies = await Promise.all(cluster.nodes.map(({ port }) => forTest(startProxy(port))));
    const places = proxies.map(({ port, target }) => [`127.0.0.1:${target}`, { host: "127.0.0.1", port }]);
    const client = await nodeRedis(cluster, { defaults: { database: 2 }, nodeAddressMap: Object.fromEntries(places) });
    const saver = borrow(client, { prefix: newPrefix() });
    await putValues(saver, threadConfig(), { n: 1 });
    expect(await scopeOf(client)).toBe(await scopeOf(`${server.url}/2`));
    for (const proxy of proxies) proxy.forget();
    expect(await readValues(saver, threadConfig())).toEqual({ n: 1 });
  });
});
