import { HumanMessage } from "@langchain/core/messages";
import { expect, it } from "vitest";
import { seededBytes } from "../support/seeded-random.js";
import { startNode } from "../support/servers/redis-node.js";
import { putLine, readValues, threadConfig } from "../support/scripted-thread.js";
import { writeTraffic } from "../support/watch-operations.js";
import { forSuite, open } from "./support/fixtures.js";
import { digestOf, graphOn } from "./support/workload.js";

const noiseBytes = seededBytes("large-values");
const MB = 1_000_000;
const server = forSuite(() => startNode());

it("sends a 20 MB attachment once, and reads it back before and after maintenance", async () => {
  const saver = await open(server);
  const config = threadConfig("attachment");
  const data = noiseBytes(15 * MB).toString("base64");
  const content = [{ type: "file", mimeType: "application/pdf", data }];
  const { sent } = await writeTraffic(async () => {
    await graphOn(saver).invoke({ messages: [new HumanMessage({ id: "file", content })] }, config);
    await graphOn(saver).invoke({ messages: [new HumanMessage({ id: "next", content: "And then?" })] }, config);
  });
  expect(sent).toBeLessThan(21 * MB);
  for (const maintain of [
    async () => {},
    () => saver.compact("attachment"),
    () => saver.prune("attachment", { keepLast: 1 }),
  ]) {
    await maintain();
    const { messages } = await readValues(await open(server), config);
    expect(messages.map(({ id }) => id)).toEqual(["file", "re file", "next", "re next"]);
    expect(messages[0].content[0].data === data).toBe(true);
  }
});

it("keeps 20 MB of bytes", async () => {
  const bytes = new Uint8Array(noiseBytes(20 * MB));
  const configs = await putLine(await open(server), threadConfig("bytes"), 2, (step) => ({ file: { step, bytes } }));
  const { file } = await readValues(await open(server), configs[1]);
  expect([file.step, Buffer.compare(file.bytes, bytes)]).toEqual([1, 0]);
});

it("stores the changes to a list of 100,000 items, and reads each version back", async () => {
  const saver = await open(server);
  const items = Array.from({ length: 100_000 }, (_, id) => ({ id, name: `item ${id}` }));
  const versions = [items, [...items, { id: -1 }], items.with(50_000, { id: -2 }), items.slice(1000)];
  const configs = await putLine(saver, threadConfig("list"), 1, () => ({ items }));
  const { sent } = await writeTraffic(async () => {
    configs.push(...(await putLine(saver, configs[0], 3, (step) => ({ items: versions[step + 1] }))));
  });
  expect(sent).toBeLessThan(10_000);
  const digests = versions.map(digestOf);
  for (const maintain of [async () => {}, () => saver.compact("list")]) {
    await maintain();
    const reader = await open(server);
    for (const [at, config] of configs.entries()) {
      expect(digestOf((await readValues(reader, config)).items)).toBe(digests[at]);
    }
  }
});
