import { describe, expect, it } from "vitest";
import { serverCost } from "../support/inspect-redis.js";
import { putLine, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { watchOperations, watchWithSeals } from "../support/watch-operations.js";
import { answerTo, chat, question, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();

/** What the savers report, beside what the server counted. */
async function measure(work: () => Promise<unknown>, watch = watchOperations) {
  let reported;
  const server = await serverCost(keyspace.redis.client, async () => void (reported = await watch(work)));
  return { ...reported, server };
}

describe("in steady state", () => {
  it("each call of a turn is one round trip, or shares one", async () => {
    const earlier = keyspace.saver();
    await chat(earlier, 0, 8, threadConfig("loads the scripts")).then(() => earlier.end());
    const saver = keyspace.saver();
    const { operations, roundTrips, server } = await measure(
      () => chat(saver, 0, 10).then(() => saver.end()),
      watchWithSeals,
    );
    expect(new Set(operations.map(({ operation }) => operation))).toEqual(
      new Set(["getTuple", "put", "putWrites", "seal"]),
    );
    expect(operations.filter((call) => call.roundTrips > 1 || call.threadId !== "t")).toEqual([]);
    expect(server.scripts).toBe(roundTrips);
  });

  it("a late turn moves no more than an early one", async () => {
    const saver = keyspace.saver();
    await chat(saver, 0, 5);
    const early = await measure(() => chat(saver, 5, 35), watchWithSeals);
    await chat(saver, 35, 130);
    const late = await measure(() => chat(saver, 130, 160), watchWithSeals);
    expect(early.sent).toBeGreaterThan(10 * 800);
    expect(late.sent).toBeLessThan(early.sent * 1.25);
    expect(late.server.input).toBeLessThan(early.server.input * 1.25);
    // A read that overtakes the reply to a seal gets the directory, so this varies. It is less than the turns' own text.
    expect(Math.max(late.received, late.server.output)).toBeLessThan(30 * 800);
  });

  it("a process that missed one turn fetches that turn, where a cold one fetches them all", async () => {
    const saver = keyspace.saver();
    const [first, other] = [keyspace.saver(), keyspace.saver()];
    await chat(first, 0, 60).then(() => first.end());
    await readChat(saver);
    await chat(other, 60, 61);
    const read = (reader) => measure(async () => expect(await readChat(reader)).toEqual(transcript(61)));
    const [behind, warm, cold] = [await read(saver), await read(saver), await read(keyspace.saver())];
    expect(cold.server.output).toBeGreaterThan((61 * 800) / 2);
    expect(behind.received).toBeGreaterThan(800);
    expect(behind.server.output).toBeLessThan(cold.server.output / 6);
    expect(warm.received).toBeLessThan(behind.received - 800);
    expect([warm, cold].map(({ operations }) => operations[0].cache)).toEqual(["hit", "miss"]);
    expect([behind.roundTrips, warm.roundTrips]).toEqual([1, 1]);
    expect(cold.roundTrips).toBeLessThanOrEqual(2);
  });

  it.each([
    ["off", false],
    ["too small", { maxBytes: 1000 }],
  ])("a cache that is %s holds nothing back", async (_name, cache) => {
    const saver = keyspace.saver({ cache });
    await chat(saver, 0, 20);
    const { received, operations } = await measure(() => readChat(saver));
    expect(received).toBeGreaterThan(20 * 800);
    expect(operations[0].cache).toBe(cache ? "miss" : "off");
  });
});

it("fetches nothing again for its seals, in a thread that outweighs its share of the cache", async () => {
  const lines = Array.from({ length: 1500 }, (_, step) => textOf(step, 400));
  async function partFetched() {
    const saver = keyspace.saver({ cache: { maxBytes: 4_000_000 } });
    await saver.deleteThread("t");
    const write = () => putLine(saver, threadConfig(), 1500, (step) => ({ items: lines.slice(0, step + 1) }));
    const { received } = await measure(() => write().then(() => saver.end()), watchWithSeals);
    return received / (await keyspace.bytes());
  }
  // A sealer that falls behind fetches the tail, so this tries until one has kept up.
  await expect.poll(partFetched, { timeout: 90_000 }).toBeLessThan(1);
});

it("stores a reply once, although it is a pending write and then part of every later value", async () => {
  await chat(keyspace.saver(), 0, 6);
  await chat(keyspace.saver(), 6, 8);
  const stored = await keyspace.text();
  const copies = (text: string) => stored.split(text).length - 1;
  for (let turn = 0; turn < 8; turn++) {
    expect(copies(answerTo(question(turn))), `answer ${turn}`).toBe(1);
    // Input is also the value of the channel that starts the run.
    expect(copies(question(turn)), `question ${turn}`).toBeOneOf([1, 2]);
  }
});

it("reads step 10 at a cost that ignores the later steps", async () => {
  const lines = Array.from({ length: 3000 }, (_, step) => textOf(step, 40));
  const itemsAt = (step: number) => ({ items: lines.slice(0, step + 1) });
  const configs = [threadConfig()];
  async function costAfter(steps: number) {
    const [saver, from] = [keyspace.saver(), configs.length - 1];
    configs.push(...(await putLine(saver, configs.at(-1), steps - from, (step) => itemsAt(from + step))));
    await saver.end();
    const read = async () => expect(await readValues(keyspace.saver(), configs[11])).toEqual(itemsAt(10));
    const { received, roundTrips } = await measure(read);
    const { streamBytes, recordBytes } = await keyspace.saver().stats("t");
    return { roundTrips, received: received - streamBytes - recordBytes };
  }
  const [before, after] = [await costAfter(300), await costAfter(3000)];
  // The directory has a row for each block.
  expect(after.received).toBeLessThan(before.received * 1.25);
  expect(after.roundTrips).toBe(before.roundTrips);
});

it("reads a sliding window cold at a cost that ignores its history, though its first item stays", async () => {
  const lines = Array.from({ length: 1220 }, (_, at) => textOf(at));
  const windowAt = (step: number) => ({ items: [lines[0], ...lines.slice(step + 1, step + 21)] });
  const saver = keyspace.saver();
  await putLine(saver, threadConfig(), 1200, windowAt).then(() => saver.end());
  const read = async () => expect(await readValues(keyspace.saver(), threadConfig())).toEqual(windowAt(1199));
  const { received, roundTrips } = await measure(read);
  expect(received).toBeLessThan(90_000);
  expect(await keyspace.bytes()).toBeGreaterThan(3 * 90_000);
  expect(roundTrips).toBeLessThanOrEqual(2);
});

it("lets a hundred readers of a cold thread share one fetch", async () => {
  const writer = keyspace.saver();
  await chat(writer, 0, 40).then(() => writer.end());
  const readBy = (count: number, saver = keyspace.saver()) =>
    measure(() => Promise.all(Array.from({ length: count }, () => readChat(saver))));
  const [one, many] = [await readBy(1), await readBy(100)];
  expect(many.received).toBeLessThan(one.received * 1.2);
});

it("does the same work for a thread beside 500,000 unrelated keys", async () => {
  const { client } = keyspace.redis;
  const session = () =>
    measure(async () => {
      const writer = keyspace.saver();
      await chat(writer, 0, 3).then(() => writer.end());
      expect(await readChat(keyspace.saver())).toEqual(transcript(3));
      await keyspace.saver().list(threadConfig()).next();
      await keyspace.saver().deleteThread("t");
    });
  await session();
  const alone = await session();
  for (let batch = 0; batch < 50; batch++) {
    await client.mset(Array.from({ length: 10_000 }, (_, at) => [`unrelated:${batch}:${at}`, ""]).flat());
  }
  const crowded = await session();
  expect(crowded.server.scans).toBe(0);
  expect(crowded.server.commands).toBeLessThan(alone.server.commands * 1.2);
});
