import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { Redis } from "ioredis";
import { Cluster as Cluster5, Redis as Redis5 } from "ioredis-5";
import { describe, expect, it, onTestFinished } from "vitest";
import { openConnection } from "../../src/redis/open.js";
import { asUser } from "../faults/support/acl-user.js";
import { nodeRedis } from "../faults/support/clients.js";
import { borrow, failureOf, forSuite, forTest, newPrefix, PATIENT_MS } from "../faults/support/fixtures.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { startNode, until } from "../support/servers/redis-node.js";
import { startSentinel } from "../support/servers/redis-sentinel.js";
import { startProxy } from "../support/servers/tcp-proxy.js";

const server = forSuite(async () => {
  const node = await startNode({ flavor: "redis-6.2" });
  return { ...node, nodes: [node] };
});
const cluster = forSuite(() => startCluster());

function connect(source, settings = {}) {
  if (typeof source !== "string") borrow(source.on("error", () => {}));
  const connection = openConnection(source, { timeoutMs: PATIENT_MS, ...settings });
  onTestFinished(() => connection.close());
  return connection;
}

async function follow(connection, channel = newPrefix()) {
  const heard = [];
  const stop = await connection.subscribe(channel, (message) => heard.push(message?.toString("latin1")));
  return { channel, heard, stop };
}

const ON_ONE_SERVER = {
  "a URL": ({ url }, settings?) => connect(url, settings),
  "ioredis 5": ({ url }, settings?) => connect(new Redis5(url, { keyPrefix: "app:" }), settings),
  "ioredis 6": ({ url }, settings?) => connect(new Redis(url, { enableOfflineQueue: false }), settings),
  "node-redis 4": async (place, settings?) => connect(await nodeRedis(place, {}, 4), settings),
  "node-redis 5": async (place, settings?) => connect(await nodeRedis(place, {}, 5), settings),
  "node-redis 6": async (place, settings?) => connect(await nodeRedis(place, { keyPrefix: "app:" }), settings),
};
const ON_A_CLUSTER = {
  "a URL": ({ url, connection }) => connect(url, { connection }),
  "ioredis 5": ({ nodes }) => connect(new Cluster5([{ host: "127.0.0.1", port: nodes[0].port }])),
  "ioredis 6": ({ client }) => connect(client({ keyPrefix: "app:" })),
  "node-redis 5": async (place) => connect(await nodeRedis(place, {}, 5)),
  "node-redis 6": async (place) => connect(await nodeRedis(place)),
};

describe.each([
  ...Object.entries(ON_ONE_SERVER).map(([name, open]) => [name, server, open]),
  ...Object.entries(ON_A_CLUSTER).map(([name, open]) => [`${name} on a Cluster`, cluster, open]),
] as any[])("subscriptions with %s", (_name, place, open) => {
  const everywhere = (...command) => Promise.all(place.nodes.map(({ admin }) => admin.call(...command)));
  const publish = (channel, message) => place.nodes[0].admin.publish(channel, message);
  const lines = async () => (await everywhere("CLIENT", "LIST", "TYPE", "pubsub")).join("").split("\n").length - 1;

  it("share one connection, carry bytes, and end one by one", async () => {
    const connection = await open(place);
    const [first, other] = await Promise.all([follow(connection), follow(connection, "é{")]);
    const second = await follow(connection, first.channel);
    await expect.poll(lines).toBe(1);
    await publish(first.channel, Buffer.from([0, 255]));
    await expect.poll(() => first.heard).toEqual(["\x00\xff"]);
    first.stop();
    other.stop();
    const again = await follow(connection, other.channel);
    await publish(first.channel, "b");
    await publish(other.channel, "c");
    await expect.poll(() => again.heard).toEqual(["c"]);
    expect([first.heard, second.heard, other.heard]).toEqual([["\x00\xff"], ["\x00\xff", "b"], []]);
    second.stop();
    await expect.poll(async () => (await everywhere("PUBSUB", "CHANNELS", first.channel)).flat()).toEqual([]);
    connection.close();
    await expect.poll(lines).toBe(0);
    expect(again.heard).toEqual(["c", undefined]);
    expect(await failureOf(follow(connection))).toMatchObject({ code: "SAVER_CLOSED" });
  });

  it("come back after a cut, and then say that messages may be missing", async () => {
    const { channel, heard } = await follow(await open(place));
    await everywhere("CLIENT", "KILL", "TYPE", "pubsub");
    await expect.poll(() => heard).toEqual([undefined]);
    await publish(channel, "a");
    await expect.poll(() => heard).toEqual([undefined, "a"]);
  });
});

describe.each(Object.entries(ON_ONE_SERVER))("subscriptions with %s", (_name, open) => {
  it("are refused by name for a channel that the user lacks, and others go on", async () => {
    const rules = ["on", ">password", "~*", "+@all", "resetchannels", "&ours"];
    const connection = await open(await asUser(server, "app", rules));
    const { heard } = await follow(connection, "ours");
    expect(await failureOf(follow(connection, "theirs"))).toMatchObject({ code: "ACCESS_DENIED" });
    await server.admin.publish("ours", "a");
    await expect.poll(() => heard).toContain("a");
  });

  it("stay on a quiet connection that answers", async () => {
    const proxy = await forTest(startProxy(server.port));
    const { heard } = await follow(await open(proxy, { timeoutMs: 4000 }));
    let pings = 0;
    proxy.fate = (chunk) => ((pings += Number(/ping/i.test(String(chunk)))), "pass");
    await until(() => pings > 3);
    expect(heard).toEqual([]);
  });

  it("leave a connection that the network has forgotten", async () => {
    const proxy = await forTest(startProxy(server.port));
    const { channel, heard } = await follow(await open(proxy, { timeoutMs: 3000 }));
    proxy.forget();
    await expect.poll(() => heard).toContain(undefined);
    await until(async () => (await server.admin.publish(channel, "a"), heard.includes("a")));
  });
});

it("subscriptions follow a Sentinel's failover", async () => {
  const sentinel = await forTest(startSentinel({ replicas: 1 }));
  const connections = [connect(sentinel.url, { connection: sentinel.connection }), connect(sentinel.client())];
  const followers = await Promise.all(connections.map((connection) => follow(connection, "news")));
  await sentinel.failOver();
  await until(async () => (await sentinel.nodes[1].admin.publish("news", "a")) === 2);
  for (const { heard } of followers) await expect.poll(() => [heard[0], heard.at(-1)]).toEqual([undefined, "a"]);
});

it("a subscription times out while Redis is frozen", async () => {
  const frozen = await forTest(startNode());
  frozen.freeze();
  expect(await failureOf(follow(connect(frozen.url, { timeoutMs: 500 })))).toMatchObject({ code: "TIMEOUT" });
});

it("a subscription keeps the process alive, and its connection does not", async () => {
  const script = `
    const { openConnection } = await import(process.argv[1]);
    const connection = openConnection(process.argv[2], { timeoutMs: 60000 });
    const stop = await connection.subscribe("exit", (message) => (console.log(String(message)), stop()));`;
  const module = new URL("../../src/redis/open.ts", import.meta.url).href;
  const args = ["--import", "tsx", "--input-type=module", "-e", script, module, server.url];
  const running = promisify(execFile)(process.execPath, args, { timeout: 60_000 });
  const publishing = setInterval(() => void server.admin.publish("exit", "bye"), 300);
  expect((await running.finally(() => clearInterval(publishing))).stdout).toBe("bye\n");
});
