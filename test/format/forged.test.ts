// Logs whose checksums all hold, and whose content no writer would make. An import file is the way in for one.
import { crc32, deflateRawSync } from "node:zlib";
import { expect, it } from "vitest";
import { pack, unpackAll } from "../../src/codec/wire.js";
import { encodeBlock, openBlock, type Sections } from "../../src/format/block.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { exportImages, imageOf, importText } from "../transfer/threads.js";

const keyspace = useKeyspace();

/** Imports a short chat whose one block has been through `forge`. */
async function importForged(forge: (block: Buffer) => Buffer | Promise<Buffer>) {
  const source = keyspace.redis.saver();
  await chat(source, 0, 2);
  const { directory, blocks } = await imageOf(source);
  expect(blocks).toHaveLength(1);
  const block = await forge(blocks[0]);
  const rows = [{ ...directory.rows[0], checksum: crc32(block), size: block.length }];
  await importText(keyspace.saver(), await exportImages({ t: { directory: { ...directory, rows }, blocks: [block] } }));
}

async function expectRefusal(forge, problem: string) {
  const refusal = { code: "BAD_EXPORT", message: expect.stringContaining(problem) };
  await expect(importForged(forge)).rejects.toMatchObject(refusal);
  expect(await keyspace.keys()).toEqual([]);
}

/** A link is a distance back. This changes those of every delta that has any. */
const relinked = (relink: (distance: number) => unknown) => (block: Buffer) => {
  const sections: Sections = openBlock(block);
  const deltas = (unpackAll(sections.content) as any[]).map(([piece, ...links]) => pack([piece, ...links.map(relink)]));
  return encodeBlock({ ...sections, content: Buffer.concat(deltas) }, "quick");
};

it("imports a block that was built again as it was", async () => {
  await importForged(relinked((distance) => distance));
  expect(await readChat(keyspace.saver())).toEqual(transcript(2));
});

it.each([
  ["to itself", 0],
  ["forward", -1],
  ["to before the first delta", 1000],
  ["between two deltas", 0.5],
  ["nowhere", null],
])("refuses a link that leads %s", (_, distance) =>
  expectRefusal(
    relinked(() => distance),
    distance === 0.5 ? "missing" : "a link does not lead to an earlier delta",
  ),
);

it.each([1, 5, 9])("refuses a block that claims to inflate to 4 GB (the size at byte %i)", (at) => {
  const forge = (block) => {
    const copy = Buffer.from(block);
    copy.writeUInt32BE(0xffffffff, at);
    return copy;
  };
  return expectRefusal(forge, "a block states a size that it cannot have");
});

it("stops inflating a block at the size that it states", () => {
  const forge = (block) => Buffer.concat([block.subarray(0, 17), deflateRawSync(Buffer.alloc(16 * 1024 * 1024))]);
  return expectRefusal(forge, "a block cannot be inflated");
});
