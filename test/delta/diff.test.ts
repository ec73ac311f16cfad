import { HumanMessage } from "@langchain/core/messages";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Codec, openPiece, plainPiece } from "../../src/codec/codec.js";
import { pack, unpack } from "../../src/codec/wire.js";
import { Catalog } from "../../src/delta/catalog.js";
import { nextDelta } from "../../src/delta/chain.js";
import { diff } from "../../src/delta/diff.js";
import { sizeOf } from "../../src/delta/node.js";
import { applyPatch, Op } from "../../src/delta/patch.js";
import { placeOf } from "../../src/delta/place.js";
import { evaluate } from "../../src/log/evaluate.js";
import { textOf } from "../support/seeded-random.js";
import { edited, leaf, SEEDED, shape, value } from "./arbitraries.js";

const codec = new Codec({ maxValueBytes: Infinity, maxDepth: 100 });
const capture = (item, hint?) => codec.capturing().value(item, hint);
const restore = async (node) => (await codec.restore([node]))[0];
const throughBytes = (patch) => openPiece(unpack(Buffer.from(pack(plainPiece(patch)))));

function patchBetween(a, b) {
  const base = { value: capture(a) };
  const delta = diff(capture(b, base.value), { base: placeOf(base) });
  const linked = delta.sources.map((source) => source.value);
  return { base, size: delta.size, patched: applyPatch(throughBytes(delta.patch), linked) };
}

/** Stores each version as the saver would, with everything before it to point at. */
function storeAll(versions) {
  const catalog = new Catalog();
  return versions.map(([channel, item], i) => {
    const node = capture(item, catalog.latestOf("", channel)?.value);
    const delta = nextDelta(node, catalog, { namespace: "", channel, sealed: false });
    const patch = throughBytes(delta.patch);
    const { stored } = evaluate({ number: i + 1, sealed: false }, patch, delta.sources);
    catalog.add(stored, patch);
    catalog.touch(stored);
    catalog.setLatest("", channel, stored);
    return { stored, size: delta.size };
  });
}

/** A source of choices, and of small new values. */
const chance = fc
  .tuple(fc.array(fc.nat(), { minLength: 53, maxLength: 53 }), fc.array(leaf, { minLength: 3 }))
  .map(([numbers, leaves]) => {
    let turn = 0;
    const pick = (n) => (numbers[turn++ % numbers.length] + turn) % n;
    return { pick, edit: (before) => edited(before, pick, () => leaves[pick(leaves.length)]) };
  });

describe("patch(a, diff(a, b)) equals b, key order included", () => {
  it("for unrelated values", async () => {
    const property = fc.asyncProperty(value, value, async (a, b) => {
      expect(shape(await restore(patchBetween(a, b).patched))).toEqual(shape(b));
    });
    await fc.assert(property, SEEDED);
  });

  it("for a value and an edit of it, and leaves a as it was", async () => {
    let shared = 0;
    const property = fc.asyncProperty(value, chance, async (a, { edit }) => {
      const b = edit(a);
      const { base, patched, size } = patchBetween(a, b);
      expect(shape(await restore(patched))).toEqual(shape(b));
      expect(shape(await restore(base.value))).toEqual(shape(a));
      if (size < sizeOf(patched)) shared++;
    });
    await fc.assert(property, SEEDED);
    expect(shared).toBeGreaterThan(SEEDED.numRuns / 10);
  });

  it("for a tree of versions in several channels, each free to point into any other", async () => {
    const property = fc.asyncProperty(
      fc.array(value, { minLength: 12, maxLength: 30 }),
      chance,
      async (first, { pick, edit }) => {
        const versions = [["a", first]];
        for (let i = 0; i < 8; i++) {
          const [, before] = versions[pick(i + 1)];
          const next = [edit(before), { wrapped: before }, Array.isArray(before) ? [...before, i] : [before]];
          versions.push(["ab"[pick(2)], next[pick(3)]]);
        }
        const restored = await codec.restore(storeAll(versions).map(({ stored }) => stored.value));
        expect(restored.map(shape)).toEqual(versions.map(([, item]) => shape(item)));
      },
    );
    await fc.assert(property, { ...SEEDED, numRuns: SEEDED.numRuns / 20 });
  });
});

describe("a patch is about the size of the change", () => {
  const line = (n) => textOf(`line ${n}`, 200);
  const lines = Array.from({ length: 300 }, (_, n) => line(n));
  const files = Object.fromEntries(lines.map((content, n) => [`/f${n}`, { content, mode: 1 }]));
  const numbers = Array.from({ length: 100_000 }, (_, n) => n);

  it.each([
    ["append", lines, [...lines, line("new")]],
    ["edit", lines, lines.with(150, line("new"))],
    ["remove", lines, lines.toSpliced(100, 50)],
    ["drop from the front", lines, [...lines.slice(7), line("new")]],
    ["rotate", lines, [...lines.slice(200), ...lines.slice(0, 200)]],
    ["drop numbers from the front", numbers, numbers.slice(3)],
    ["set a key", files, { ...files, "/f9": { content: line("new"), mode: 1 } }],
    ["delete a key", files, Object.fromEntries(Object.entries(files).toSpliced(20, 1))],
    ["grow a nested string", files, { ...files, "/f9": { content: `${line(9)}more`, mode: 1 } }],
    ["grow a string", lines.join(""), lines.join("") + line("new")],
    ["grow a message", [new HumanMessage(lines.join(""))], [new HumanMessage(lines.join("") + line("new"))]],
  ])("%s", (_, a, b) => {
    expect(patchBetween(a, b).size).toBeLessThan(300);
  });

  it("for content that another channel holds", () => {
    const [, moved] = storeAll([
      ["a", lines],
      ["b", { node: "worker", args: { lines: lines.slice(10) } }],
    ]);
    expect(moved.size).toBeLessThan(100);
  });

  it("and a sliding window's chain stays within about twice the window", () => {
    const stored = storeAll(lines.map((_, n) => ["a", lines.slice(Math.max(0, n - 40), n + 1)]));
    for (const { stored: version } of stored) expect(version.weight).toBeLessThan(2 * sizeOf(version.value) + 4600);
    expect(stored.reduce((sum, { size }) => sum + size, 0)).toBeLessThan(2.5 * 200 * lines.length);
  });
});

it.each([
  ["a literal that is not there", 3],
  ["a link that is not there", [Op.Take, 1]],
  ["a path past the end", [Op.Take, 0, 2]],
  ["a range past the end", [Op.Build, 0, [Op.Slice, 1, 2, 0]]],
  ["half a record", [Op.Build, 1, [Op.Slice, 0, 1, 0]]],
  ["an unknown operation", [9]],
])("refuses a patch with %s", (_, ops) => {
  const apply = () => applyPatch({ ops, literals: [] }, [capture(["a", "b"])]);
  expect(apply).toThrow(expect.objectContaining({ code: "DATA_DAMAGED" }));
});
