import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DeltaSnapshot } from "@langchain/langgraph-checkpoint";
import { build } from "esbuild";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import { useRedis } from "../support/use-redis.js";
import { ROOT, run } from "./consumer.js";
import { installExisting, OLDEST, pack } from "./existing-apps.js";

const CHAT = {
  head: ["human: one", "ai: 1 so far", "human: two", "ai: 3 so far"],
  fork: ["human: one", "ai: 1 so far", "human: other", "ai: 3 so far"],
};
const EXPECTED = {
  chat: CHAT,
  diffChannel: CHAT,
  interrupt: { asked: ["Go on?"], done: ["yes"] },
  subgraph: { asked: ["Go on?"], done: ["yes"] },
  send: { asked: ["Go on?"], done: ["0 ok", "1 yes", "2 ok"], runs: 3 },
  entrypoint: ["draft 1", "yes"],
  artifactThatContainsItself: { status: 200, request: { response: "[Circular]" } },
  store: { found: [{ visits: 2 }], namespaces: [["users", "ann"]] },
  maintenance: { ok: true, texts: ["human: hello", "ai: 1 so far"] },
  channels: [],
};
const DECIDED = { outcomes: ["THREAD_CONFLICT", "stored"], head: "stored" };
const FIRST = ["first", "re first"];
const TURNS = {
  twoSavers: DECIDED,
  oneSaver: DECIDED,
  update: DECIDED,
  deleted: { outcome: "THREAD_NOT_FOUND", exists: false, anew: ["y", "re y"] },
  fork: { outcomes: ["stored", "stored"], edited: [...FIRST, "edit"], head: [...FIRST, "z", "re z"] },
  abort: { wasAborted: true, outcome: "stored", head: [...FIRST, "y", "re y"] },
};
const RUNS = {
  events: ["messages", "updates", "end"],
  chat: { status: "done", texts: CHAT.head },
  asked: { status: "interrupted", texts: ["human: one"] },
  resumed: { status: "done", texts: ["human: one", "ai: yes"] },
  rolledBack: { status: "cancelled", texts: CHAT.head },
  takenOver: { status: "done", texts: ["human: wait", "ai: at last"] },
};
const APPS = {
  oldest: {
    packages: [...OLDEST, "ioredis@5", "redis@4"],
    deltaSnapshot: { error: "LANGGRAPH_TOO_OLD", message: expect.stringContaining("@langchain/langgraph 1.4") },
  },
  newest: {
    packages: ["@langchain/langgraph@1", "@langchain/core@1", "ioredis@6", "redis@5"],
    deltaSnapshot: ["kept"],
  },
};

const redis = useRedis();
let scratch, tarball;
beforeAll(async () => {
  scratch = mkdtempSync(join(tmpdir(), "redis-delta-versions-"));
  tarball = await pack(scratch);
});
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

describe.each(Object.entries(APPS))("beside the %s LangGraph", (name, { packages, deltaSnapshot }) => {
  let app;
  beforeAll(() =>
    installExisting("existing-app", (app = join(scratch, name)), [tarball, "@types/node@20", ...packages]),
  );

  async function outputOf(file) {
    const prefix = randomUUID();
    await putValues(redis.saver({ prefix }), threadConfig("snapshot"), { list: new DeltaSnapshot(["kept"]) });
    return JSON.parse(await run(app, process.execPath, file, redis.url, prefix));
  }

  it("runs chats, interrupts, subgraphs, Sends and the store, and lets the process end", async () => {
    expect(await outputOf("main.mjs")).toEqual({ ...EXPECTED, deltaSnapshot });
  });

  it("does the same in a minified bundle, which builds without a warning", async () => {
    const options = { bundle: true, minify: true, platform: "node", format: "cjs" } as const;
    const outfile = join(scratch, `${name}.cjs`);
    const logOverride = { "import-is-undefined": "error" } as const;
    const { warnings } = await build({ entryPoints: [join(app, "main.mjs")], outfile, logOverride, ...options });
    expect(warnings).toEqual([]);
    expect(await outputOf(outfile)).toEqual({ ...EXPECTED, deltaSnapshot });
  });

  it("refuses a turn that would lose another or undo a deletion, and takes forks and a turn after an abort", async () => {
    const cases = ["async", "sync", "exit"].flatMap((durability) => [`${durability} root`, `${durability} subgraph`]);
    expect(await outputOf("turns.mjs")).toEqual(Object.fromEntries(cases.map((one) => [one, TURNS])));
  });

  it("leaves the application's own unhandled rejection to end the process, after writes were refused", async () => {
    const ending = run(app, process.execPath, "turns.mjs", redis.url, randomUUID(), "reject");
    await expect(ending).rejects.toMatchObject({ cause: { code: 1, stderr: expect.stringContaining("own mistake") } });
  });

  it("follows, resumes, rolls back and takes over runs", async () => {
    expect(await outputOf("runs.mjs")).toEqual(RUNS);
  });

  it("borrows the application's ioredis and node-redis clients", async () => {
    expect(await outputOf("clients.mjs")).toEqual({
      texts: ["human: client 0", "ai: 1 so far", "human: client 1", "ai: 3 so far"],
      items: ["0", "1"],
      waits: ["number", "number"],
      pings: ["PONG", "PONG"],
    });
  });

  it("passes the type check, its own declarations included", async () => {
    const flags = ["--noEmit", "--strict", "--module", "nodenext", "--types", "node", "types.mts"];
    const output = await run(app, join(ROOT, "node_modules/.bin/tsc"), ...flags).catch(({ cause }) => cause.stdout);
    // Without skipLibCheck, other packages have errors of their own.
    expect(output.match(/^(types\.mts|error|node_modules\/langgraph-redis-delta\/dist).*/gm)).toBeNull();
  });
});
