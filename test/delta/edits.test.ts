import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Codec, openPiece, plainPiece } from "../../src/codec/codec.js";
import { pack, unpack } from "../../src/codec/wire.js";
import { Catalog } from "../../src/delta/catalog.js";
import { nextDelta } from "../../src/delta/chain.js";
import { findCopies } from "../../src/delta/copies.js";
import { evaluate } from "../../src/log/evaluate.js";
import { type Random, seededRandom, textOf } from "../support/seeded-random.js";
import { SEEDED, shape } from "./arbitraries.js";

const codec = new Codec({ maxValueBytes: Infinity, maxDepth: 100 });

/** Stores `a` and then `b` as the saver would. */
async function store(a, b) {
  const catalog = new Catalog<any>();
  const [, last] = [a, b].map((value, i) => {
    const node = codec.capturing().value(value, catalog.latestOf("", "x")?.value);
    // As a pending write: a checkpoint's value that has lost most of its base would rightly start a new chain.
    const where = { namespace: "", channel: "x", sealed: false, transient: true } as const;
    const delta = nextDelta(node, catalog, where);
    const packed = Buffer.from(pack(plainPiece(delta.patch)));
    const patch = openPiece(unpack(packed) as any);
    const { stored } = evaluate({ number: i + 1, sealed: false }, patch, delta.sources);
    catalog.add(stored, patch);
    catalog.touch(stored);
    catalog.setLatest("", "x", stored);
    return { stored, patch, bytes: packed.length };
  });
  return { ...last, read: (await codec.restore([last.stored.value]))[0] as any };
}

/** Latin, Chinese, emoji, or any UTF-16 unit at all, lone surrogates included. */
const ALPHABETS = [
  [0x20, 0x7e],
  [0x4e00, 0x9fff],
  [0x1f600, 0x1f64f],
  [0, 0xffff],
] as const;

function anyText(random: Random, length: number) {
  const [first, last] = random.pick(ALPHABETS);
  return Array.from({ length }, () => String.fromCodePoint(random.int(first, last))).join("");
}

function anyValue(random: Random, depth: number) {
  const items = () => Array.from({ length: random.int(2, 7) }, () => anyValue(random, depth - 1));
  const pairs = () => items().map((item) => [`k${random.int(0, 1e9)}`, item] as const);
  if (depth > 0) return random.pick([items, () => Object.fromEntries(pairs()), () => new Map(pairs())])();
  const text = anyText(random, random.int(600, 2500));
  return random.pick([text, text, Buffer.from(text, "utf16le"), random.int(0, 99)]);
}

/** Inserts, deletes, moves or repeats a range, of characters, bytes or items. */
function editRange(random: Random, items, fresh, join) {
  const [from, to] = [random.int(0, items.length), random.int(0, items.length)].toSorted((a, b) => a - b);
  const [start, range, end] = [items.slice(0, from), items.slice(from, to), items.slice(to)];
  const parts = [
    [start, fresh, range, end],
    [start, end],
    [start, end, range],
    [range, start, range, end],
  ];
  return join(random.pick(parts));
}

function edit(random: Random, value) {
  if (typeof value === "number") return value + 1;
  if (typeof value === "string") return editRange(random, value, anyText(random, 10), (parts) => parts.join(""));
  if (Buffer.isBuffer(value)) return editRange(random, value, Buffer.from(anyText(random, 10)), Buffer.concat);
  const isList = Array.isArray(value);
  let pairs: any[] = value instanceof Map ? [...value] : Object.entries(value);
  const at = random.int(0, pairs.length - 1);
  if (pairs.length === 0 || random.chance(0.2)) pairs = editRange(random, pairs, [["new", 1]], (parts) => parts.flat());
  else if (!isList && random.chance(0.25)) pairs[at] = [`renamed${random.int(0, 1e9)}`, pairs[at][1]];
  else pairs[at] = [pairs[at][0], edit(random, pairs[at][1])];
  if (isList) return pairs.map(([, item]) => item);
  return value instanceof Map ? new Map(pairs) : Object.fromEntries(pairs);
}

it("random edits of a nested value read back, in a patch that is in proportion to them", async () => {
  const [counts, depths] = [fc.integer({ min: 1, max: 8 }), fc.integer({ min: 0, max: 2 })];
  let [allEdits, allBytes] = [0, 0];
  const property = fc.asyncProperty(fc.nat(), counts, depths, async (seed, edits, depth) => {
    const random = seededRandom(seed);
    const before = anyValue(random, depth);
    const after = Array.from({ length: edits }).reduce((value) => edit(random, value), before);
    const { read, bytes } = await store(before, after);
    const comparable = (value) => JSON.stringify(value, (_, item) => (item instanceof Map ? ["Map", ...item] : item));
    expect(comparable(read) === comparable(after)).toBe(true);
    // What an edit leaves of a leaf may be too short to look for, at up to three bytes a character.
    expect(bytes).toBeLessThan(1600 + 150 * edits);
    [allEdits, allBytes] = [allEdits + edits, allBytes + bytes];
  });
  await fc.assert(property, { ...SEEDED, numRuns: SEEDED.numRuns / 2 });
  expect(allBytes / allEdits).toBeLessThan(60);
});

it("never cuts a surrogate pair", async () => {
  const random = seededRandom("pairs");
  const faces = Array.from({ length: 3000 }, () => String.fromCodePoint(random.int(0x1f600, 0x1f64f)));
  const after = faces.map((face, i) => (i % 100 === 50 ? "🙏" : face)).join("");
  const { patch, read } = await store(faces.join(""), after);
  expect(shape(read)).toEqual(shape(after));
  expect(patch.literals).toEqual(["🙏"]);
});

describe("the search for copies", () => {
  const SIZE = 100_000;
  const scattered = (text: string, every: number) => text.replace(new RegExp(`(.{${every}}).`, "g"), "$1#");
  const lines = Array.from({ length: SIZE / 40 }, (_, n) => `line ${n}: the quick brown fox jumps`.padEnd(40)).join("");
  const PAIRS = {
    "one character": ["a".repeat(SIZE), scattered("a".repeat(SIZE), 17)],
    "one character, broken up in the base": [scattered("a".repeat(SIZE), 40), "a".repeat(SIZE)],
    "a short period": ["abc".repeat(SIZE / 3), scattered("cab".repeat(SIZE / 3), 30)],
    "unrelated texts": [textOf(1, SIZE), textOf(2, SIZE)],
    "lines that are nearly the same": [lines, lines.replaceAll("1", "7")],
  };

  it.each(Object.entries(PAIRS))("reads each unit a bounded number of times in %s", async (_, [base, target]) => {
    let reads = 0;
    const counting = (text: string) => new Proxy(Buffer.from(text), { get: (bytes, key) => (reads++, bytes[key]) });
    findCopies(counting(target.slice(0, 20_000)), counting(base.slice(0, 20_000)), 0);
    expect(reads / 20_000).toBeLessThan(150);
    const { read, bytes } = await store(base, target);
    expect(read === target).toBe(true);
    expect(bytes).toBeLessThan(target.length + 20);
  });

  it.each([
    ["lines that are nearly the same", lines],
    ["one character", "a".repeat(SIZE)],
    ["a short period", "abc".repeat(SIZE / 3)],
  ])("finds ten insertions among %s", async (_, base) => {
    const { bytes } = await store(base, base.replace(/.{9973}/g, "$&edit"));
    expect(bytes).toBeLessThan(400);
  });
});
