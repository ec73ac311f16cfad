import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { describe, expect, it } from "vitest";
import { SAVERS } from "../faults/support/clients.js";
import { borrow, forSuite, forTest, newPrefix, open } from "../faults/support/fixtures.js";
import { turnsOf } from "../faults/support/ledger.js";
import { takeTurn } from "../faults/support/workload.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { seededBytes } from "../support/seeded-random.js";
import { startNode } from "../support/servers/redis-node.js";
import { startProxy } from "../support/servers/tcp-proxy.js";

const noiseBytes = seededBytes("silence");
const server = forSuite(() => startNode());

describe.each(SAVERS)("with %s", (_name, connect) => {
  it("a turn, and a lone write, succeed on a connection that the network has forgotten", async () => {
    const proxy = await forTest(startProxy(server.port));
    const prefix = newPrefix();
    const saver = await connect(proxy, { prefix, timeoutMs: 10_000 });
    await takeTurn(saver, "t", "a");
    proxy.forget();
    await takeTurn(saver, "t", "b");
    proxy.forget();
    await putValues(saver, threadConfig("other"), { n: 1 });
    const reader = await open(server, { prefix });
    expect(await turnsOf(reader, "t")).toEqual(["a", "b"]);
    expect(await readValues(reader, threadConfig("other"))).toEqual({ n: 1 });
  });

  it("a large write waits out CLIENT PAUSE WRITE on its own socket, and is sent once", async () => {
    const proxy = await forTest(startProxy(server.port));
    const saver = await connect(proxy, { prefix: newPrefix(), timeoutMs: 20_000 });
    await takeTurn(saver, "other", "a");
    const [blob, [own]] = [noiseBytes(1_100_000), /id=\d+ (?=.*cmd=eval)/.exec(await server.admin.client("LIST"))];
    let bytes = 0;
    proxy.fate = (chunk) => ((bytes += chunk.length), "pass");
    await server.admin.call("CLIENT", "PAUSE", 7000, "WRITE");
    await Promise.all([putValues(saver, threadConfig(), { blob }), takeTurn(saver, "other", "b")]);
    expect(bytes).toBeLessThan(1.5 * blob.length);
    expect(await server.admin.client("LIST")).toContain(own);
    expect(blob.equals((await readValues(saver, threadConfig())).blob)).toBe(true);
  });

  it("a server that is only slow is not sent the request again", async () => {
    const proxy = await forTest(startProxy(server.port));
    const saver = await connect(proxy, { prefix: newPrefix() });
    await saver.getTuple(threadConfig());
    let scripts = 0;
    proxy.fate = (chunk) => ((scripts += Number(chunk.includes("evalsha"))), "pass");
    server.freeze();
    const reading = saver.getTuple(threadConfig());
    await sleep(1800).finally(server.thaw);
    await reading;
    expect(scripts).toBe(1);
  });
});

it("a borrowed ioredis that its owner has blocked is left alone", async () => {
  const client = new Redis(server.url);
  const saver = borrow(client);
  const id = await client.client("ID");
  await Promise.all([client.blpop("nothing", 2), saver.getTuple(threadConfig())]);
  expect(await client.client("ID")).toBe(id);
});
