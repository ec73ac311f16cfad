import { Redis } from "ioredis";
import { describe, expect, it } from "vitest";
import { collect } from "../support/collect.js";
import { storedParts } from "../support/inspect-redis.js";
import { intercept } from "../support/intercept.js";
import { startNode } from "../support/servers/redis-node.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { seededRandom, textOf } from "../support/seeded-random.js";
import { startProxy } from "../support/servers/tcp-proxy.js";
import { nodeRedis } from "./support/clients.js";
import { borrow, forTest, names, open } from "./support/fixtures.js";
import { startLoad } from "./support/ledger.js";

const CLIENTS = {
  "its own client": (server) => open(server),
  "a borrowed client": (server) => borrow(new Redis(server.url).on("error", () => {})),
  "node-redis": async (server) => borrow(await nodeRedis(server)),
  "a client with no offline queue": (server) =>
    borrow(new Redis(server.url, { enableOfflineQueue: false, maxRetriesPerRequest: 0 }).on("error", () => {})),
};

describe.each(Object.entries(CLIENTS))("under load, with %s", (name, connect) => {
  it("loses nothing when Redis is killed again and again", async () => {
    const server = await forTest(startNode({ args: ["--appendonly", "yes", "--appendfsync", "always"] }));
    const load = startLoad(await connect(server), names(4));
    for (let kills = 0; kills < 4; kills++) {
      await load.progress();
      await server.kill();
      await server.restart();
    }
    await load.finish(await open(server));
  });

  it("stores each write once when replies are dropped and connections cut", async () => {
    const server = await forTest(startNode());
    const proxy = await forTest(startProxy(server.port));
    const load = startLoad(await connect(proxy), names(4), { locked: true });
    const random = seededRandom(name);
    proxy.fate = (chunk) =>
      chunk.includes("eval") && random.chance(0.1) ? random.pick(["drop reply", "cut"]) : "pass";
    while (proxy.seen["drop reply"] < 8 || proxy.seen.cut < 8) await load.progress();
    await load.finish(await open(server));
  });
});

it("carries on while scripts are flushed", async () => {
  const server = await forTest(startNode());
  const load = startLoad(await open(server), names(4), { locked: true });
  const flushing = setInterval(() => void server.admin.script("FLUSH"), 3);
  try {
    while (!/NOSCRIPT:count=\d{3}/.test(await server.admin.info("errorstats"))) await load.progress();
  } finally {
    clearInterval(flushing);
  }
  await load.finish(await open(server));
});

it("stores nothing more when a write whose reply was lost runs again", async () => {
  const server = await forTest(startNode());
  const proxy = await intercept(server);
  const saver = await open(proxy);
  const first = await putValues(saver, threadConfig(), { notes: [textOf(1)] });
  const stored = [];
  proxy.visit = async ({ send }) => {
    if (stored.length === 3) return;
    await send();
    stored.push(await storedParts(server.admin, "langgraph"));
    proxy.cut();
  };
  const second = await putValues(saver, first, { notes: [textOf(1), textOf(2)] });
  await putValues(saver, second, { notes: [textOf(1), textOf(2), textOf(3)] });

  expect(stored).toEqual([stored[0], stored[0], stored[0]]);
  const reader = await open(server);
  expect(await collect(reader.listThreads())).toMatchObject([{ checkpoints: 3 }]);
  expect(await readValues(reader, threadConfig())).toEqual({ notes: [textOf(1), textOf(2), textOf(3)] });
});

it("lists every thread when the server restarts between two pages", async () => {
  const server = await forTest(startNode({ args: ["--appendonly", "yes", "--appendfsync", "always"] }));
  const saver = await open(server);
  await server.admin.mset(names(10_000, "other").flatMap((key) => [key, ""]));
  await Promise.all(names(200).map((id) => putValues(saver, threadConfig(id), { n: 1 })));
  const listed = [];
  for await (const { config } of saver.list({})) {
    if (listed.push(config.configurable.thread_id) === 150) await server.restart();
  }
  expect(listed.toSorted()).toEqual(names(200).toSorted());
});
