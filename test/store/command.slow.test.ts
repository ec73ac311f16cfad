import { gzipSync } from "node:zlib";
import { RedisStore } from "../../src/store/index.js";
import { hasRawControls, HOSTILE, SERDE_MODULE, useCommand } from "../cli/command.js";
import { hashEmbeddings } from "./embeddings.js";

const { keyspace: place, exec, file } = useCommand();
const index = { dims: 7, embeddings: hashEmbeddings(), fields: ["text"] };
const open = (options = {}) => new RedisStore(place.redis.client, { prefix: place.prefix, index, ...options });
const run = (args: string[], options = {}, prefix = place.prefix) =>
  exec(["store", ...args, "--url", place.redis.url, "--prefix", prefix], options);

beforeEach(async () => {
  await open().put(["users", "ada"], "drink", { text: "tea", since: new Date(0) }, { ttl: 600 });
  await open().put(["users", "bob"], HOSTILE, { text: HOSTILE, large: "x".repeat(200_000) });
});

it("lists namespaces and items, and shows one, with no raw control", async () => {
  expect((await run(["namespaces", "*", "bob"])).lines).toEqual(["users bob"]);
  const listed = await run(["list", "users"]);
  expect(listed.lines[1]).toMatch(/ 10h {2}users ada drink$/);
  expect([listed.lines.length, hasRawControls(listed.out)]).toEqual([3, false]);
  expect((await run(["show", "users", "ada", "drink", "--json"])).json()).toMatchObject([
    { key: "drink", vectors: 1, value: { text: "tea", since: { $date: "1970-01-01T00:00:00.000Z" } } },
  ]);
  expect(await run(["show", "users", "ada", "food"])).toMatchObject({ code: 3 });
});

it("shows a value through the serde of --config", async () => {
  const config = file("serde.mjs", SERDE_MODULE);
  await open({ serde: (await import(config)).serde }).put(["sealed"], "k", { text: "a secret" });
  expect((await run(["show", "sealed", "k", "--config", config])).out).toContain('value: {"text":"a secret"}');
});

it("exports and imports items with their times, TTLs and vectors, and refuses a changed file", async () => {
  const { out } = await run(["export"]);
  const other = place.redis.prefix();
  const copy = open({ prefix: other });
  const importing = (input: string, ...flags: string[]) => run(["import", "-", "--json", ...flags], { input }, other);
  expect(await importing(out.replace('"drink"', '"food"'))).toMatchObject({
    code: 1,
    err: expect.stringMatching(/Line 2.*checksum/),
  });
  expect((await importing(out.slice(0, out.indexOf('{"type":"done"')), "--dry-run")).err).toContain("cut off");
  await copy.put(["users", "ada"], "drink", { text: "coffee" });
  expect((await importing(out)).json()).toEqual([{ imported: 1, skipped: 1 }]);
  expect((await importing(out + out, "--overwrite")).json()).toEqual([{ imported: 4, skipped: 0 }]);
  expect(await copy.search([], { query: "tea" })).toEqual(await open().search([], { query: "tea" }));
  const [drink] = await place.redis.client.keys(`${other}:*!drink`);
  expect(await place.redis.client.pttl(drink)).toBeGreaterThan(500 * 60_000);
});

it("imports a file as an editor saves it, and names one of another kind", async () => {
  const { out } = await run(["export"]);
  const importing = (name: string, content) => run(["import", file(name, content), "--json"], {}, place.redis.prefix());
  const saved = await importing("saved.jsonl", `\ufeff${out.replaceAll("\n", "\r\n\r\n")}`);
  expect(saved.json()).toEqual([{ imported: 2, skipped: 0 }]);
  const packed = await importing("packed.gz", gzipSync(out));
  expect([packed.code, hasRawControls(packed.err)]).toEqual([1, false]);
  expect(packed.err).toContain("uncompressed UTF-8");
  expect((await importing("long.txt", "x".repeat(5_000_000))).err).toContain("over 4 MiB");
  expect((await run(["import", `${file("there", "")}-not`])).err).toContain("Cannot read");
});

it("deletes a prefix, but not in a dry run", async () => {
  expect((await run(["delete", "users", "--dry-run"])).lines).toEqual(["users: would delete 2 items"]);
  expect((await run(["delete", "users", "bob"])).lines).toEqual(["users bob: deleted 1 item"]);
  expect(await open().listNamespaces()).toEqual([["users", "ada"]]);
});
