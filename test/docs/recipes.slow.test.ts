// These run the guide's own text.
import { rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Annotation, Command, START, StateGraph } from "@langchain/langgraph";
import { transformSync } from "esbuild";
import { ROOT, run } from "../package/consumer.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { freshBuild } from "../support/fresh-build.js";
import { approvalsGraph, chat, LISTS, readChat, transcript, wholeHistory } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";
import { findServerBinary } from "../support/servers/redis-server.js";
import { freePort } from "../support/servers/server-process.js";
import { useRedis } from "../support/use-redis.js";
import { blocksOf, makeApp, textOf } from "./pages.js";

const AsyncFunction = (async () => {}).constructor as FunctionConstructor;
const redis = useRedis();
let app;
beforeAll(async () => void (app = await makeApp()));
afterAll(() => rmSync(app, { recursive: true }));

function recipe(heading: string): string[] {
  const section = textOf("docs/guide.md")
    .split(/^## /m)
    .find((text) => text.startsWith(`${heading}\n`));
  return blocksOf(section).map(({ code }) => code);
}

const toJs = (code: string) => transformSync(code, { loader: "ts" }).code;
const evaluate = (code: string, names: object) =>
  AsyncFunction(...Object.keys(names), toJs(code))(...Object.values(names));
const shell = (script: string, ...variables: string[]) => run(app, "env", ...variables, "sh", "-ec", script);
const onPath = (directory: string) => `PATH=${directory}:${process.env.PATH}`;

describe.each(Object.entries(LISTS))("going back to a branch, with %s", (_, list) => {
  const [find, speak, copy] = recipe("Going back to a branch");
  const head = threadConfig("t1");

  it.each([
    ["a turn", speak, ["three", "re three"]],
    ["a copy", copy, []],
  ])("makes the old branch the head by %s", async (_way, step, added) => {
    const prefix = redis.prefix();
    const graphOn = (checkpointer) =>
      new StateGraph(Annotation.Root({ notes: list() }))
        .addNode("reply", ({ notes }) => ({ notes: [`re ${notes.at(-1)}`] }))
        .addEdge(START, "reply")
        .compile({ checkpointer });
    const saver = redis.saver({ prefix });
    const graph = graphOn(saver);
    await graph.invoke({ notes: ["one"] }, head);
    const { config } = await graph.getState(head);
    await graph.invoke({ notes: ["two"] }, head);
    await graph.invoke({ notes: ["edited"] }, config);

    await evaluate(find + step, { saver, graph, input: { notes: ["three"] } });
    const { notes } = await graphOn(redis.saver({ prefix })).invoke({ notes: ["last"] }, head);
    expect(notes).toEqual(["one", "re one", "two", "re two", ...added, "last", "re last"]);
  });

  it.each([false, true])("resumes a branch that ends in an interrupt (in a subgraph: %s)", async (nested) => {
    const [saver, ran] = [redis.saver(), []];
    const graph = approvalsGraph(saver, ran, { nested, list });
    const answer = (resume) => graph.invoke(new Command({ resume }), head);
    await graph.invoke({ done: [] }, head);
    for (const resume of ["a", "b", "c"]) await answer(resume);
    const { config } = await graph.getState(head);
    await graph.invoke({ done: ["old:"] }, head);
    await answer("1");
    await graph.invoke({ done: ["edited:"] }, config);

    await evaluate(find + speak, { saver, graph, input: new Command({ resume: "2" }) });
    if (nested) await evaluate(find + speak, { saver, graph, input: new Command({ resume: "3" }) });
    else await answer("3");
    const { done } = (await graph.getState(head)).values;
    expect(done.filter((item) => item.includes(":")).slice(-4)).toEqual(["old:", "first: 1", "second: 2", "third: 3"]);
    expect(done).not.toContain("edited:");
    expect(ran).toEqual(["first", "second", "third", "first", "second", "third"]);
  });
});

const TURN = `
  const { MessagesAnnotation, START, StateGraph } = await import("@langchain/langgraph");
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("reply", () => ({ messages: ["Hello."] }))
    .addEdge(START, "reply")
    .compile({ checkpointer: saver });
  const config = { configurable: { thread_id: "t" } };
  await graph.invoke({ messages: ["Hi."] }, config);
  console.log((await graph.getState(config)).values.messages.map(({ content }) => content).join(" "));`;

it("a private Redis serves a test, and then lets the process end", async (context) => {
  const binary = findServerBinary("redis-8") ?? context.skip("There is no redis-server to spawn.");
  const [code] = recipe("Testing with a private Redis");
  const filled = code.replaceAll("6399", String(await freePort())).replace(/^\/\/ \.\.\. .*/m, TURN);
  writeFileSync(join(app, "private.js"), toJs(filled));
  expect(await shell("node private.js", onPath(dirname(binary)))).toBe("Hi. Hello.\n");
});

describe("backing up and restoring", () => {
  const other = useRedis();

  it("brings every thread to another server with its history, still encrypted", async () => {
    const options = { prefix: "langgraph", serde: encryptingSerde() };
    const [source, restored] = [redis.saver(options), other.saver(options)];
    const threads = [threadConfig("a"), threadConfig("b")];
    for (const thread of threads) await chat(source, 0, 3, thread);
    await source.compact("a");

    const npx = `npx() { test "$1" = langgraph-redis-delta; shift; node "$COMMAND" "$@"; }\n`;
    const variables = [`COMMAND=${(await freshBuild()).bin}`, `REDIS_URL=${redis.url}`, `OTHER_URL=${other.url}`];
    await shell(npx + recipe("Backing up and restoring")[0], ...variables);
    for (const thread of threads) {
      expect(await wholeHistory(restored, thread)).toEqual(await wholeHistory(source, thread));
      await chat(restored, 3, 4, thread);
      expect(await readChat(restored, thread)).toEqual(transcript(4));
    }
    await expect(readChat(other.saver({ prefix: "langgraph" }), threads[0])).rejects.toMatchObject({
      code: "SERDE_REQUIRED",
    });
  });
});

it("an ESM bundle works with the banner, and fails without", async () => {
  const opening = `import { RedisDeltaSaver } from "langgraph-redis-delta";
    const saver = new RedisDeltaSaver("${redis.url}", { prefix: "${redis.prefix()}" });`;
  writeFileSync(join(app, "app.ts"), opening + TURN);
  const bundleAndRun = (command) => shell(`${command}\nnode app.mjs`, onPath(join(ROOT, "node_modules/.bin")));
  const [command] = recipe("Bundling with esbuild");
  expect(await bundleAndRun(command)).toBe("Hi. Hello.\n");
  await expect(bundleAndRun(command.replace(/--banner.*/, ""))).rejects.toThrow(
    /Dynamic require of .* is not supported/,
  );
});
