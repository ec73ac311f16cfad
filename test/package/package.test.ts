import { randomUUID } from "node:crypto";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { startRedis } from "../support/servers/redis-server.js";
import { copyCheckout, installApp, ROOT, run } from "./consumer.js";

const HEALTHY_THREAD = { texts: ["Hi.", "Hello."], ownConstructors: [true, true] };
const HEALTHY = {
  worker: "function",
  plain: HEALTHY_THREAD,
  diff: HEALTHY_THREAD,
  remembered: [{ likes: "tea" }],
  run: ["Hello.", "done"],
  isSound: true,
};
// A name that has been released stays for good, so adding one here is a promise.
const EXPORTS = {
  "index.d.ts": `ChangesOptions ChannelReport ChannelStats CheckpointChanges
    CompactOptions CompactResult CopyOptions Credentials DeleteThreadOptions
    DeleteThreadsOptions DiffChainValue DiffChannel DiffChannelOptions DiffDelta ErrorCode
    FindThreadsOptions FoundThread FromUrlOptions LockOptions LockedStream MigrateOptions MigrateProgress
    MigrateResult ObjectStore OffloadOptions OffloadResult OperationEvent PruneOptions PruneResult
    RedisDeltaError RedisDeltaSaver RedisDeltaSaverOptions RewriteOptions RewriteResult StateChange
    ThreadDetails ThreadInfo ThreadInfoChanges
    ThreadPage ThreadStats ThreadSummary VerifyResult checkChannels flattenDiffChannels migrate
    stampMessageIds withDiffChains`,
  "store/index.d.ts": `CopyFromOptions CopyFromResult RedisStore RedisStoreOptions StoreEmbeddings StoreGetOptions
    StoreItem StoreOrder StorePutOptions StoreSearchItem StoreSearchOptions StoreSource`,
  "runs/index.d.ts": `CancelOptions FindOptions GetOptions JoinOptions Run RunEvent RunFailure RunPage RunStatus RunWorker
    RunWorkerOptions RunnableGraph Runs RunsOptions StartOptions WaitOptions createRunWorker createRuns`,
  "opentelemetry/index.d.ts": "OpenTelemetryOptions enableOpenTelemetry",
  "worker/index.d.ts": `CompactionQueue CompactionQueueOptions CompactionWorker CompactionWorkerOptions Credentials
    IoredisClient WorkerLogger createCompactionQueue createCompactionWorker`,
};
const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));

// Node before 20.19 cannot require() an ES module, and neither may the CommonJS build or anything it loads.
const AS_EARLY_NODE_20 = process.features.require_module ? ["--no-experimental-require-module"] : [];

let scratch, server;
beforeAll(async () => {
  scratch = mkdtempSync(join(tmpdir(), "redis-delta-package-"));
  server = await startRedis();
});
afterAll(async () => {
  await server?.stop();
  rmSync(scratch, { recursive: true, force: true });
});

const tool = (name) => join(ROOT, "node_modules/.bin", name);
const runApp = async (directory, ...args) =>
  JSON.parse(await run(directory, process.execPath, ...args, server.url, randomUUID()));

describe("the tarball", () => {
  let tarball, app;
  beforeAll(async () => {
    const checkout = join(scratch, "packed");
    await copyCheckout(checkout);
    symlinkSync(join(ROOT, "node_modules"), join(checkout, "node_modules"));
    await run(checkout, "npm", "pack", "--pack-destination", scratch);
    tarball = join(scratch, `langgraph-redis-delta-${version}.tgz`);
    app = join(scratch, "from-tarball");
    await installApp(app, tarball);
  });

  const declarations = (file) => readFileSync(join(app, "node_modules/langgraph-redis-delta/dist/esm", file), "utf8");

  it("holds the build, the licence and nothing of the workshop", () => {
    const files = readdirSync(join(app, "node_modules/langgraph-redis-delta"));
    const shipped = files.filter((name) => name !== "node_modules" && name !== "README.md");
    expect(shipped.toSorted()).toEqual(["CHANGELOG.md", "LICENSE", "dist", "docs", "package.json"]);
  });

  it("holds every file that its README and docs link to", () => {
    const root = join(app, "node_modules/langgraph-redis-delta");
    const pages = ["README.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)];
    const linked = pages
      .filter((page) => page.endsWith(".md"))
      .flatMap((page) => {
        const prose = readFileSync(join(root, page), "utf8").replace(/```[^]*?```/g, "");
        return [...prose.matchAll(/\]\((?!\w+:)([^)#]+)/g)].map(([, target]) => join(page, "..", target));
      });
    expect(linked).toContain("docs/api.md");
    expect(linked.filter((file) => !existsSync(join(root, file)))).toEqual([]);
  });

  it("admits only the versions of Node that have zlib.crc32", () => {
    const { engines } = JSON.parse(readFileSync(join(app, "node_modules/langgraph-redis-delta/package.json"), "utf8"));
    const { satisfies } = createRequire(join(app, "node_modules/langgraph-redis-delta/"))("semver");
    const versions = ["20.14.0", "20.15.0", "21.7.3", "22.1.0", "22.2.0", "24.0.0"];
    expect(versions.filter((one) => satisfies(one, engines.node))).toEqual(["20.15.0", "22.2.0", "24.0.0"]);
  });

  it("reports to the application's OpenTelemetry", async () => {
    const script = `
      const tracer = { startSpan: (name) => ({ end: () => console.log(name) }) };
      require("@opentelemetry/api").trace.setGlobalTracerProvider({ getTracer: () => tracer });
      require("langgraph-redis-delta/opentelemetry").enableOpenTelemetry();
      require("langgraph-redis-delta/store").RedisStore.fromUrl(process.argv[1])
        .then((store) => store.get(["a"], "b").then(() => store.end()));`;
    expect(await run(app, process.execPath, "-e", script, server.url)).toBe("langgraph-redis-delta store.get\n");
  });

  it("works from ESM", async () => {
    expect(await runApp(app, "app.mjs")).toEqual(HEALTHY);
  });

  it("works from CommonJS, with that application's message classes", async () => {
    expect(await runApp(app, ...AS_EARLY_NODE_20, "app.cjs")).toEqual(HEALTHY);
  });

  it.each(["esm", "cjs"])("loads no optional part before its first use, as %s", async (format) => {
    expect(await runApp(app, "loaded.mjs", format)).toEqual({
      turn: [],
      compact: expect.arrayContaining(["maintenance"]),
      offload: expect.arrayContaining(["transfer"]),
      runs: expect.arrayContaining(["bullmq"]),
    });
  });

  it("installs its command", async () => {
    expect(await run(app, join(app, "node_modules/.bin/langgraph-redis-delta"), "--help")).toContain("worker");
  });

  it.each(["esm", "cjs"])("works bundled as %s, away from node_modules", async (format) => {
    const outfile = join(scratch, "bundles", format === "esm" ? "app.mjs" : "app.cjs");
    // Any ESM bundle of CommonJS dependencies needs a require() for Node's own modules.
    const requireShim =
      'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);';
    const banner = { js: format === "esm" ? requireShim : "" };
    await build({
      entryPoints: [join(app, "app.mjs")],
      outfile,
      bundle: true,
      minify: true,
      platform: "node",
      format,
      banner,
    });
    expect(await runApp(scratch, outfile)).toEqual(HEALTHY);
  });

  it("has types that fit LangGraph's, in both module systems", async () => {
    const source = `
      import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";
      import { RedisDeltaSaver } from "langgraph-redis-delta";
      import { RedisStore } from "langgraph-redis-delta/store";
      import type { CompactionWorkerOptions } from "langgraph-redis-delta/worker";
      export { createCompactionWorker } from "langgraph-redis-delta/worker";
      // A library's own declarations must be able to name what these infer.
      export const channelsOf = async (saver: RedisDeltaSaver) => (await saver.stats("t")).channels;
      export const copyOf = (options: CompactionWorkerOptions) => ({ ...options });
      export async function respond(saver: RedisDeltaSaver): Promise<Response> {
        const graph = new StateGraph(MessagesAnnotation).compile();
        const run = await saver.streamWithLock("t", () => graph.streamEvents({}, { version: "v3" }));
        for await (const message of run.messages) await message.text;
        return new Response(await saver.streamWithLock("t", () => graph.stream({}, { encoding: "text/event-stream" })));
      }
      export async function main(url: string): Promise<void> {
        new StateGraph(MessagesAnnotation).compile({ checkpointer: await RedisDeltaSaver.fromUrl(url) });
        new StateGraph(MessagesAnnotation).compile({ store: await RedisStore.fromUrl(url) });
        // @ts-expect-error
        await RedisDeltaSaver.fromUrl(url, { defaultTTL: "soon" });
      }`;
    for (const file of ["types.mts", "types.cts"]) writeFileSync(join(app, file), source);
    const flags = ["--noEmit", "--declaration", "--strict", "--skipLibCheck", "--module", "nodenext"];
    expect(await run(app, tool("tsc"), ...flags, "types.mts", "types.cts")).toBe("");
  });

  it.each(Object.entries(EXPORTS))("exports the public names from %s, and no others", (file, expected) => {
    const names = declarations(file)
      .replace(/from ".*"|\b(export|type)\b/g, "")
      .match(/[\w*]+/g)!;
    expect(names.toSorted()).toEqual(expected.split(/\s+/));
  });

  it("keeps the options' comments in its declarations", () => {
    expect(declarations("saver/options.d.ts")).toMatch(/\*\/\s+defaultTTL:/);
    expect(declarations("worker/options.d.ts")).toMatch(/\*\/\s+every:/);
  });

  it("passes publint", async () => {
    expect(await run(scratch, tool("publint"), "run", tarball, "--strict", "--level", "warning")).toContain("All good");
  });

  it("passes Are the Types Wrong", async () => {
    expect(await run(scratch, tool("attw"), tarball, "--no-definitely-typed")).toContain("No problems found");
  });
});

it("builds itself when installed from a git URL", { timeout: 600_000 }, async () => {
  const [repository, app] = [join(scratch, "repository"), join(scratch, "from-git")];
  await copyCheckout(repository);
  const git = (...args) => run(repository, "git", "-c", "user.name=test", "-c", "user.email=test@localhost", ...args);
  await git("init");
  await git("add", ".");
  await git("commit", "--no-gpg-sign", "--no-verify", "--message", "The working tree");
  await installApp(app, `git+file://${repository}`);
  expect(await runApp(app, "app.mjs")).toEqual(HEALTHY);
});
