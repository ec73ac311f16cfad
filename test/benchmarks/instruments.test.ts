import { DeltaChannel, MemorySaver, messagesDeltaReducer } from "@langchain/langgraph";
import { Redis } from "ioredis";
import { medians } from "../../benchmarks/measure/sampling.js";
import { watchTraffic } from "../../benchmarks/measure/traffic.js";
import { AppendSaver } from "../../benchmarks/savers/append-saver.js";
import { drainRedis } from "../../benchmarks/savers/redis-meter.js";
import { FastForwardSaver } from "../../benchmarks/savers/reference-savers.js";
import { storedBytes } from "../../benchmarks/savers/memory-meter.js";
import { Conversation } from "../../benchmarks/workloads/conversation.js";
import { startRedis } from "../support/servers/redis-server.js";

describe("fast-forwarding a peer", () => {
  async function weigh(workload, turns, channel, wrap) {
    const saver = new MemorySaver();
    const conversation = new Conversation(workload, { channel });
    await conversation.talk(await conversation.graphOn(wrap(saver)), turns);
    await conversation.read(await conversation.graphOn(saver));
    return storedBytes(saver);
  }

  it.each([
    ["chat", "an ordinary channel", 10, 0, undefined],
    ["chat", "a DeltaChannel", 10, 0, () => new DeltaChannel(messagesDeltaReducer, { snapshotFrequency: 7 })],
    ["agent", "its own channel", 10, 0.02, undefined],
  ])("stores what ordinary turns of %s store with %s", async (workload, _, turns, tolerance, channel) => {
    const ordinary = await weigh(workload, turns, channel, (saver) => saver);
    const forwarded = await weigh(workload, turns, channel, (saver) => new FastForwardSaver(saver));
    expect(ordinary).toBeGreaterThan(turns * 800);
    expect(Math.abs(forwarded / ordinary - 1)).toBeLessThanOrEqual(tolerance);
  });
});

it("refuses to measure a saver that loses the history", async () => {
  const conversation = new Conversation("chat");
  await conversation.talk(await conversation.graphOn(new MemorySaver()));
  await expect(conversation.talk(await conversation.graphOn(new MemorySaver()))).rejects.toThrow(
    "2 messages after 2 turns",
  );
});

it("takes the median of each figure over several runs", () => {
  const run = (a, b) => [{ saver: "ours", turn: { median: a }, bytes: b, absent: null }];
  expect(medians([run(3, 10), run(1, 30), run(2, 50)])).toEqual(run(2, 30));
});

describe("on a server", () => {
  let server, client, traffic;
  beforeAll(async () => {
    server = await startRedis();
    traffic = watchTraffic();
    client = new Redis(server.url);
    await drainRedis(client);
  });
  afterAll(async () => {
    client?.disconnect();
    await server?.stop();
  });

  // The server may resize a connection's buffer between the two readings of one weighing, so these weigh again.
  const emptyWeight = async () => Math.abs(await drainRedis(client));

  it("weighs the keys and not the server", async () => {
    await expect.poll(emptyWeight).toBeLessThan(2000);
    const weight = () => client.set("key", "x".repeat(100_000)).then(() => drainRedis(client));
    await expect.poll(weight).toSatisfy((bytes) => bytes > 100_000 && bytes < 130_000);
  });

  it("weighs the same after the server has shrunk an idle connection's reply buffer", async () => {
    const observer = new Redis(server.url);
    onTestFinished(() => observer.disconnect());
    const id = await client.client("ID");
    const replyBuffer = async () => Number(/rbs=(\d+)/.exec(await observer.client("LIST", "ID", id))?.[1] ?? 0);
    await expect.poll(replyBuffer).toBeLessThanOrEqual(2048);
    observer.disconnect();
    await expect.poll(() => client.info("clients")).toMatch(/connected_clients:1\s/);
    expect(await emptyWeight()).toBeLessThan(2000);
  });

  it("has the append limit wait for Redis at each read and checkpoint, and refuse a changed stamp", async () => {
    await drainRedis(client);
    const conversation = new Conversation("chat", { threadId: "t" });
    const saver = new AppendSaver(client);
    const graph = await conversation.graphOn(saver);
    await conversation.talk(graph);
    const before = traffic().roundTrips;
    await conversation.talk(graph);
    expect(traffic().roundTrips - before).toBe(4);
    expect([await client.xlen("t|:messages"), await client.zcard("t|:index")]).toEqual([6, 6]);

    const { config, checkpoint, metadata } = await saver.getTuple(conversation.config);
    await client.hset("t|:meta", "stamp", "another writer's");
    await expect(saver.put(config, checkpoint, metadata, {})).rejects.toThrow("The stamp has changed.");
  });

  it("counts commands sent together as one round trip", async () => {
    const before = traffic();
    await client.ping();
    await Promise.all([client.ping(), client.ping()]);
    expect(traffic()).toEqual({
      roundTrips: before.roundTrips + 2,
      bytesSent: before.bytesSent + 3 * "*1\r\n$4\r\nping\r\n".length,
      bytesReceived: before.bytesReceived + 3 * "+PONG\r\n".length,
    });
  });
});
