import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { chat, readChat, transcript } from "../support/graphs.js";
import { seededBytes } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { exportImages, exportText, imageOf, importText } from "./threads.js";

const noiseBytes = seededBytes("export-format");
const keyspace = useKeyspace();

async function sample(ids = ["t"]) {
  const source = keyspace.redis.saver();
  for (const id of ids) {
    await chat(source, 0, 2, threadConfig(id));
    await source.compact(id);
    await chat(source, 2, 3, threadConfig(id));
  }
  return exportText(source, ids);
}

const linesOf = (text) => text.trimEnd().split("\n");
const refusal = (lines) =>
  importText(keyspace.saver(), lines.join("\n")).then(
    () => undefined,
    (error) => error,
  );
const atLine = (number) => ({ code: "BAD_EXPORT", message: expect.stringMatching(`^Line ${number}: `) });

describe("an export", () => {
  it("of version 1 is still read", async () => {
    await importText(keyspace.saver(), readFileSync(new URL("../fixtures/export-1.jsonl", import.meta.url), "utf8"));
    expect(await readChat(keyspace.saver())).toEqual(transcript(3));
  });

  it("grows in line with what Redis stores", async () => {
    const saver = keyspace.saver();
    for (const [from, to] of [
      [0, 20],
      [20, 100],
    ]) {
      await chat(saver, from, to);
      expect((await exportText(saver)).length / (await saver.stats("t")).bytes).toBeLessThan(1.7);
    }
  });

  it("spreads a large value over short ASCII lines, compacted or not", async () => {
    const [saver, id, file] = [keyspace.saver(), "漢\u202e\ud800\n", new Uint8Array(noiseBytes(300_000))];
    await putValues(saver, threadConfig(id), { file });
    for (const maintenance of [async () => {}, () => saver.compact(id)]) {
      await maintenance();
      const [text, target] = [await exportText(saver, [id]), keyspace.redis.saver()];
      expect(linesOf(text).filter((line) => !/^[ -~]{1,65700}$/.test(line))).toEqual([]);
      await importText(target, text, { chunk: 1000 });
      expect(await readValues(target, threadConfig(id))).toEqual({ file });
    }
  });

  const reversed = (line) => JSON.stringify(Object.fromEntries(Object.entries(JSON.parse(line)).toReversed()));
  it.each(
    Object.entries({
      CRLF: (text) => text.replaceAll("\n", "\r\n"),
      "CR alone": (text) => text.replaceAll("\n", "\r"),
      "a BOM": (text) => `\ufeff${text}`,
      "blank lines and indentation": (text) => `\n${text.replaceAll("\n", " \n\n\t")}`,
      "no last newline": (text) => text.trimEnd(),
      "its JSON rewritten": (text) => linesOf(text).map(reversed).join("\n"),
    }),
  )("reads the same with %s, wherever its chunks end", async (_, save) => {
    const text = await sample(["é漢"]);
    await importText(keyspace.saver(), save(text), { chunk: 1 });
    expect(await exportText(keyspace.saver(), ["é漢"])).toBe(text);
  });

  it("can be joined to another", async () => {
    await importText(keyspace.saver(), `${await sample(["a"])}\ufeff${await sample(["b"])}`);
    for (const id of ["a", "b"]) expect(await readChat(keyspace.saver(), threadConfig(id))).toEqual(transcript(3));
  });
});

describe("a bad export names the line and leaves no key", () => {
  it("when it is cut off after or inside any line of a thread", async () => {
    const lines = linesOf(await sample());
    for (let kept = 1; kept < lines.length - 1; kept++) {
      expect(await refusal(lines.slice(0, kept))).toMatchObject(atLine(kept));
      expect(await refusal([...lines.slice(0, kept), lines[kept].slice(0, -3)])).toMatchObject(atLine(kept + 1));
    }
    expect(await keyspace.keys()).toEqual([]);
  });

  it("when any line of a thread is dropped, moved, repeated or edited", async () => {
    const lines = linesOf(await sample());
    const edit = (line) =>
      line.replace(/("(?:data|name|threadId)":")(.)/, (_, lead, char) => lead + (char === "A" ? "B" : "A"));
    for (let at = 1; at < lines.length - 2; at++) {
      expect(await refusal(lines.toSpliced(at, 1))).toMatchObject(atLine(at + 1));
      expect(await refusal(lines.toSpliced(at, 2, lines[at + 1], lines[at]))).toMatchObject(atLine(at + 1));
      expect(await refusal(lines.toSpliced(at, 0, lines[at]))).toMatchObject(atLine(at + 2));
      expect(await refusal(lines.with(at, edit(lines[at])))).toMatchObject(atLine(at + 1));
    }
    expect(await keyspace.keys()).toEqual([]);
  });

  it("counting a CRLF once, even across chunks", async () => {
    const text = linesOf(await sample())
      .with(3, "{")
      .join("\r\n");
    await expect(importText(keyspace.saver(), text, { chunk: 1 })).rejects.toMatchObject(atLine(4));
  });

  it("when its lines are sound and the thread is not", async () => {
    const source = keyspace.redis.saver();
    await chat(source, 0, 2);
    const image = await imageOf(source);
    const [block] = image.blocks;
    const version = { ...image.directory.version, checkpoints: 1 };
    const flipped = Buffer.from(block).fill(~block[9], 9, 10);
    for (const change of [{ blocks: [] }, { blocks: [flipped] }, { directory: { ...image.directory, version } }]) {
      expect(await refusal([await exportImages({ t: { ...image, ...change } })])).toMatchObject(atLine(2));
    }
    expect(await keyspace.keys()).toEqual([]);
  });

  it.each(["", "null", "[1]", "id,name", '{"type":"end"}', "x".repeat(5_000_000)])(
    "when it is no export (%#)",
    async (text) => {
      expect(await refusal([text])).toMatchObject(atLine(1));
    },
  );

  it("when it is of a newer version", async () => {
    const error = await refusal([(await sample()).replace('"version":3', '"version":4')]);
    expect(error).toMatchObject({ code: "FORMAT_TOO_NEW", message: expect.stringMatching(/^Line 1: .*version 4/) });
  });
});

it("notices whole threads that are missing from an export, and keeps those that it read", async () => {
  const lines = linesOf(await sample(["a", "b"]));
  const first = lines.slice(0, lines.findIndex((line) => line.includes('"end"')) + 1);
  expect(await refusal(first)).toMatchObject(atLine(first.length));
  expect(await readChat(keyspace.saver(), threadConfig("a"))).toEqual(transcript(3));
  await keyspace.saver().deleteThread("a");
  expect((await refusal([...first, lines.at(-1)])).message).toMatch(/written with 2 threads, and has 1/);
});
