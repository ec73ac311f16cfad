import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { describe, expect, it, onTestFinished } from "vitest";
import { chat } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { createProgram } from "../../src/cli/program.js";
import { hasRawControls, HOSTILE, useCommand } from "./command.js";

const { keyspace, exec, run, runWith, file } = useCommand();

describe("the command", () => {
  it("lists its subcommands and prints its version", async () => {
    const help = await exec(["--help"]);
    expect(help.code).toBe(0);
    for (const command of createProgram().commands) expect(help.out).toMatch(new RegExp(`^  ${command.name()} `, "m"));
    expect((await exec(["--version"])).out.trim()).toBe(JSON.parse(readFileSync("package.json", "utf8")).version);
  });

  it("has no default address, and takes one from REDIS_URL", async () => {
    expect(await exec(["threads"])).toMatchObject({ code: 2, err: expect.stringMatching(/--url.*REDIS_URL/) });
    const { code, err } = await exec(["threads", "--prefix", "unused"], { env: { REDIS_URL: keyspace.redis.url } });
    expect([code, err]).toEqual([0, expect.stringContaining('no threads under the prefix "unused"')]);
  });

  it.each([
    [["threads", "--timeout", "5"], /number and a unit/],
    [["threads", "--limit", "0"], /whole number/],
    [["threads", "--prefix", "{a}"], /braces/],
    [["threads", "--tls-ca", "nowhere.pem"], /--tls-ca.*nowhere.pem/],
    [["threads", "--config", "nowhere.mjs"], /no file "nowhere.mjs"/],
    [["compact"], /name threads or give --all/],
    [["prune", "t", "--all", "--keep-last", "1"], /name threads or give --all/],
    [["prune", "--all"], /--keep-last, --keep-turns or --older-than/],
    [["migrate"], /--from/],
    [["migrate", "--to", "old.mjs", "--ttl", "1h"], /cannot be used with/],
    [["show", ""], /thread_id is missing or empty/],
    [["import", "nowhere.jsonl"], /Cannot read "nowhere.jsonl"/],
  ])("exits with 2 for %j", async (args, message) => {
    expect(await run(...args)).toMatchObject({ code: 2, out: "", err: expect.stringMatching(message) });
  });

  it("takes options from --config, under the flags, and refuses a misspelt one", async () => {
    await chat(keyspace.saver(), 0, 1);
    const options = JSON.stringify({ url: keyspace.redis.url, prefix: keyspace.prefix, every: "5m", defaultTTL: 5 });
    const config = file("config.cjs", `setInterval(() => {}, 1000); module.exports = ${options};`);
    expect((await exec(["threads", "--json", "--config", config])).lines).toHaveLength(1);
    expect((await exec(["threads", "--json", "--config", config, "--prefix", "other"])).lines).toEqual([]);
    const slip = await run("threads", "--config", file("slip.mjs", "export const serder = {};"));
    expect(slip).toMatchObject({ code: 2, err: expect.stringContaining('"serder"') });
  });

  it("never prints a password", async () => {
    const url = keyspace.redis.url.replace("://", "://someone:hunter2@");
    const hangsUp = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
    onTestFinished(() => void hangsUp.close());
    await once(hangsUp, "listening");
    const down = file(
      "down.mjs",
      `const fail = () => { throw new Error("cannot reach db://app:hunter2@db or db://db?password=hunter2"); };
      export default { getTuple: fail, list: () => ({ next: fail }), put: fail, putWrites: fail };`,
    );
    const stray = file(
      "stray.mjs",
      `Promise.reject(Object.assign(new Error("refused"), { args: ["hunter2"] })); export const prefix = "p";`,
    );
    const env = { REDIS_URL: url, REDIS_SENTINEL_PASSWORD: "hunter2" };
    const cases = [
      [0, "threads", "--help"],
      [4, "threads"],
      [4, "threads", "--url", `redis://:hunter2@127.0.0.1:${hangsUp.address().port}`],
      [2, "threads", "--url", "redis://:hunter2/#@127.0.0.1:x"],
      [2, "threads", `--ulr=${url}`],
      [2, "threads", "--sentinel-pasword=hunter2"],
      [2, "threads", "-ahunter2"],
      [2, "threads", "--timeout", url],
      [2, "threads", url],
      [2, url],
      [3, "show", url, "--url", keyspace.redis.url],
      [3, "show", url.replace("hunter2", "hunter2".repeat(30)), "--url", keyspace.redis.url],
      [2, "migrate", "--from", "host=db user=app pwd=hunter2", "--url", keyspace.redis.url],
      [1, "migrate", "t", "--from", down, "--json", "--url", keyspace.redis.url],
      [1, "threads", "--config", stray, "--url", keyspace.redis.url],
    ];
    for (const [code, ...args] of cases) {
      const result = await exec(args, { env });
      expect([args, result.code]).toEqual([args, code]);
      expect(result.out + result.err).not.toContain("hunter2");
    }
  });

  it("leaves an address that has no password as it is", async () => {
    expect((await run("show", "https://example.com/@ada")).err).toContain('"https://example.com/@ada"');
    expect((await exec(["threads", "--url", "nonsense"])).err).toContain("redis://[user:password@]host");
  });

  it("prints ids as text, in results, JSON and errors", async () => {
    await chat(keyspace.saver(), 0, 1, threadConfig(HOSTILE));
    const json = await run("threads", "--json");
    expect(json.json()[0].threadId).toBe(HOSTILE);
    const others = [["threads"], ["stats", HOSTILE], ["verify"], ["show", `${HOSTILE}?`], ["threads", `--${HOSTILE}`]];
    for (const { out, err } of [json, ...(await Promise.all(others.map((args) => run(...args))))]) {
      expect(out + err).toContain("\\u001b[2J");
      expect(hasRawControls(out + err)).toBe(false);
    }
  });

  it("ends quietly when its reader leaves, but finishes changing what it was asked to", async () => {
    for (const id of ["a", "b", "c"]) await chat(keyspace.saver(), 0, 2, threadConfig(id));
    for (const args of [
      ["threads"],
      ["history", "a"],
      ["export", "--all"],
      ["prune", "--all", "--keep-last=1", "--json"],
    ]) {
      expect(await runWith({ closeOutput: true }, ...args)).toMatchObject({ code: 0, err: "" });
    }
    expect((await keyspace.saver().stats("c")).checkpoints).toBe(1);
  });
});
