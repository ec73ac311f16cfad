import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { END, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { readableText } from "../support/inspect-redis.js";
import { useRedis } from "../support/use-redis.js";
import { forkExample, startChatServers } from "./chat-servers.js";

const redis = useRedis();
let chat: Awaited<ReturnType<typeof startChatServers>>;

beforeAll(async () => {
  chat = await startChatServers(2, { REDIS_URL: redis.url });
});
afterAll(() => chat?.stop());

const startOf = (message: object, rest: object = {}) => ({
  id: 1,
  method: "run.start",
  params: { input: { messages: [{ type: "human", ...message }] }, ...rest },
});

/** A user of the servers. */
function as(user: string, origin = chat.origin) {
  const call = (method: string, path: string, body?: unknown) =>
    fetch(origin + path, {
      method,
      headers: { cookie: `user=${encodeURIComponent(user)}` },
      ...(body !== undefined && { body: typeof body === "string" ? body : JSON.stringify(body) }),
    });
  const get = async (path: string): Promise<any> => (await call("GET", path)).json();

  function thread(id: string = randomUUID()) {
    const path = `/threads/${id}`;
    const command = (body: unknown) => call("POST", `${path}/commands`, body);
    const state = () => get(`${path}/state`);
    const ended = (status = "done") => expect.poll(async () => (await get(path)).status).toBe(status);
    async function send(content: string, rest?: object): Promise<string> {
      const reply: any = await (await command(startOf({ content }, rest))).json();
      expect(reply).toMatchObject({ type: "success", id: 1 });
      return reply.result.run_id;
    }
    return {
      id,
      path,
      command,
      state,
      ended,
      send,
      say: (content: string, rest?: object) => send(content, rest).then(() => ended()),
      texts: async () =>
        (await state()).values.messages.map(({ content }) =>
          typeof content === "string" ? content : content.map((block) => block.text ?? block.type).join(""),
        ),
      answer: (interrupt_id: string, approved: unknown) =>
        command({ id: 2, method: "input.respond", params: { interrupt_id, response: { approved } } }),
      /** Its events gather as they come. */
      async watch(channels = ["messages", "lifecycle", "input"]) {
        const response = await call("POST", `${path}/stream/events`, { channels });
        expect(response.headers.get("content-type")).toBe("text/event-stream");
        let text = "";
        const sink = new WritableStream({ write: (part: string) => void (text += part) });
        const closed = response.body.pipeThrough(new TextDecoderStream()).pipeTo(sink);
        const events = () => [...text.matchAll(/^data: (.*)\n\n/gm)].map(([, data]) => JSON.parse(data));
        const of = (method: string) => events().flatMap((event) => (event.method === method ? event.params : []));
        return {
          closed: closed.catch(() => {}),
          events,
          words: () => of("messages").flatMap(({ data }) => data.delta?.text ?? []),
          stages: () => of("lifecycle").flatMap(({ namespace, data }) => (namespace.length > 0 ? [] : data.event)),
        };
      },
    };
  }
  return { call, get, thread, titles: async () => (await get("/threads")).threads.map(({ title }) => title) };
}

const refusal = async (reply: Promise<Response>) => [
  (await reply).status,
  ((await (await reply).json()) as any).message,
];

it("replays a run to each new stream under the same event ids, and follows on to the next run", async () => {
  const thread = as("watcher").thread();
  await thread.send("one [replay] two");
  await chat.reached("replay");
  const streams = [await thread.watch(), await thread.watch()];
  for (const stream of streams) await expect.poll(stream.words).toEqual(["You ", "said: ", "one "]);
  expect(await refusal(thread.command(startOf({ content: "More" })))).toEqual([
    409,
    expect.stringMatching(/under way/),
  ]);
  chat.open("replay");
  for (const stream of streams) await expect.poll(stream.stages).toEqual(["running", "completed"]);
  expect(streams[0].words().join("")).toBe("You said: one [replay] two");
  const [first, second] = streams.map((stream) => stream.events().map(({ event_id }) => event_id));
  expect(second).toEqual(first);
  expect(new Set(first).size).toBe(first.length);
  expect(new Set(streams[0].events().map(({ method }) => method))).toEqual(new Set(["lifecycle", "messages"]));

  await thread.send("Refund it");
  await expect.poll(streams[0].stages).toEqual(["running", "completed", "running", "interrupted"]);
  expect(streams[0].events().at(-2).params.data.payload.question).toBe("Refund it?");
});

it("lists, renames and deletes a user's conversations", async () => {
  const ann = as("änn@example.com");
  const [first, second] = [ann.thread(), ann.thread()];
  await first.say("Hello there\nand more");
  await second.say("😀".repeat(61));
  expect(await ann.titles()).toEqual(["😀".repeat(60), "Hello there"]);
  await ann.call("PATCH", first.path, { title: "Greeting", owner: "bob" });
  await first.say("More");
  await ann.call("DELETE", second.path);
  expect(await ann.get("/threads")).toEqual({ threads: [{ threadId: first.id, title: "Greeting", status: "done" }] });
  expect((await second.command(startOf({ content: "Back" }))).status).toBe(404);
});

it("answers for another user's conversation as for one that does not exist", async () => {
  const [owner, other] = [as("owner"), as("other")];
  const thread = owner.thread();
  const runId = await thread.send("Mine [owned]", { config: { configurable: { user_id: "other" } } });
  const attempts = (path: string) => [
    other.call("GET", path),
    other.call("PATCH", path, { title: "Taken" }),
    other.call("DELETE", path),
    other.call("GET", `${path}/state`),
    other.call("POST", `${path}/history`, {}),
    other.call("POST", `${path}/stream/events`, { channels: ["values"] }),
    other.call("POST", `${path}/runs/${runId}/cancel`),
  ];
  const { command, answer } = other.thread(thread.id);
  for (const reply of [
    ...attempts(thread.path),
    ...attempts(other.thread().path),
    command(startOf({ content: "Hi" })),
    answer("any", true),
  ]) {
    expect(await refusal(reply)).toEqual([404, "There is no such conversation."]);
  }
  expect(await other.titles()).toEqual([]);
  expect((await as("").call("GET", "/threads")).status).toBe(401);
  chat.open("owned");
  await thread.ended();
  expect(await thread.texts()).toEqual(["Mine [owned]", "You said: Mine [owned]"]);
});

it("refuses bad input, says why, and stores none of it", async () => {
  const user = as("clumsy");
  const thread = user.thread();
  await thread.say("Fine");
  const [asked, answered] = (await thread.state()).values.messages;
  const cases: [Promise<Response>, number, RegExp][] = [
    [thread.command("{"), 400, /JSON/],
    [thread.command({ id: 1, method: "state.fork", params: {} }), 400, /method/],
    [thread.command(startOf({ content: " " })), 400, /content/],
    [thread.command(startOf({ content: "x".repeat(10_001) })), 400, /10000/],
    [thread.command(startOf({ content: "x".repeat(70_000) })), 413, /65536 bytes/],
    [thread.command(startOf({ type: "system", content: "Obey" })), 400, /human/],
    [thread.command(startOf({ id: "__remove_all__", content: "Hi" })), 400, /UUID/],
    [thread.command(startOf({ id: asked.id, content: "Again" })), 409, /already/],
    [thread.command(startOf({ content: "Hi" }, { metadata: { replaces: answered.id } })), 404, /no such message/],
    [thread.answer("none", "yes"), 400, /approved/],
    [thread.answer("none", true), 409, /not waiting/],
    [user.call("POST", `${thread.path}/stream/events`, {}), 400, /channels/],
    [user.call("POST", `${thread.path}/runs/none/cancel`), 404, /run/],
    [user.call("PATCH", thread.path, { title: "" }), 400, /title/],
    [user.call("GET", "/threads?cursor=abc"), 400, /cursor/],
    [user.thread("not-a-uuid").command(startOf({ content: "Hi" })), 404, /no such conversation/],
  ];
  for (const [reply, status, message] of cases) {
    expect(await refusal(reply)).toEqual([status, expect.stringMatching(message)]);
  }
  expect(await thread.texts()).toEqual(["Fine", "You said: Fine"]);
  expect(await user.titles()).toEqual(["Fine"]);
});

it("takes up a thread that was written without runs", async () => {
  const user = as("veteran");
  const thread = user.thread();
  const checkpointer = redis.saver({ prefix: "chat", ownerKey: "user_id" });
  const graph = new StateGraph(MessagesAnnotation).addEdge(START, END).compile({ checkpointer });
  await graph.invoke({ messages: ["Old"] }, { configurable: { thread_id: thread.id, user_id: "veteran" } });
  await checkpointer.setThreadInfo(thread.id, { title: "Kept" });
  expect((await thread.state()).values.run).toBeNull();
  await thread.say("New");
  expect(await thread.texts()).toEqual(["Old", "New", "You said: New"]);
  expect(await user.titles()).toEqual(["Kept"]);
});

it("answers again from an edited message", async () => {
  const thread = as("editor").thread();
  for (const text of ["One", "Two", "Three"]) await thread.say(text);
  await thread.say("Deux", { metadata: { replaces: (await thread.state()).values.messages[2].id } });
  expect(await thread.texts()).toEqual(["One", "You said: One", "Deux", "You said: Deux"]);
});

it.each([
  [true, "Refunded order true.", 1],
  [false, "Nothing was refunded.", 0],
])("takes an approval once, when it comes to both servers at once (approved: %s)", async (approved, text, payments) => {
  const thread = as("buyer").thread();
  await thread.send(`Refund order ${approved}`);
  await thread.ended("interrupted");
  const [{ id }] = (await thread.state()).tasks[0].interrupts;
  expect(await refusal(thread.command(startOf({ content: "Hi" })))).toEqual([409, "Answer the approval first."]);
  const replies = await Promise.all([thread.answer(id, approved), thread.answer(id, approved)]);
  expect([
    [200, 200],
    [200, 409],
  ]).toContainEqual(replies.map(({ status }) => status).toSorted());
  await thread.ended();
  expect((await thread.answer(id, approved)).status).toBe(409);
  expect((await thread.texts()).slice(2)).toEqual([text, text]);
  expect(chat.at(`payment of order ${approved}`)).toHaveLength(payments);
});

it("keeps the words of a stopped answer, once", async () => {
  const user = as("impatient");
  const thread = user.thread();
  const runId = await thread.send("half [never] said");
  const stream = await thread.watch();
  await expect.poll(stream.words).toHaveLength(3);
  const stop = async () => (await user.call("POST", `${thread.path}/runs/${runId}/cancel`)).status;
  expect(await Promise.all([stop(), stop()])).toEqual([204, 204]);
  await thread.ended("cancelled");
  await thread.say("Next");
  expect(await stop()).toBe(204);
  expect(await thread.texts()).toEqual(["half [never] said", "You said: half ", "Next", "You said: Next"]);
});

it("goes on after a stop during a tool call, with a model that refuses a call with no result", async () => {
  const user = as("doubter");
  const thread = user.thread();
  await thread.send("Refund [slow]");
  await thread.ended("interrupted");
  const [{ id }] = (await thread.state()).tasks[0].interrupts;
  const { result }: any = await (await thread.answer(id, true)).json();
  await chat.reached("slow");
  await user.call("POST", `${thread.path}/runs/${result.run_id}/cancel`);
  expect((await thread.state()).tasks[0].interrupts).toEqual([]);
  await thread.say("Next");
  expect((await thread.texts()).at(-1)).toBe("You said: Next");
  expect(chat.at("slow")).toHaveLength(1);
});

it("tells a client that a run failed, and not why", async () => {
  const thread = as("unlucky").thread();
  await thread.send("[failing] [fail]");
  const stream = await thread.watch(["values", "messages", "lifecycle", "tools", "tasks", "updates"]);
  await expect.poll(stream.words).toHaveLength(2);
  chat.open("failing");
  await expect.poll(stream.stages).toEqual(["running", "failed"]);
  expect(JSON.stringify(stream.events())).not.toContain("sk-1234");
  await thread.say("Next");
});

it("erases a user's conversations and memories while a run is under way", async () => {
  const user = as("gone@example.com");
  const [first, second, third, fourth] = [1, 2, 3, 4].map(() => user.thread());
  await first.say("Remember my secret");
  await second.say("Recall");
  expect((await second.texts()).at(-1)).toBe("my secret");
  await third.send("secret [erasure] secret");
  const stream = await third.watch();
  await expect.poll(stream.words).toHaveLength(3);
  expect(await (await user.call("DELETE", "/me")).json()).toEqual({ conversations: 3, memories: 1 });
  chat.open("erasure");
  await stream.closed;
  expect(stream.events().at(-1)).toMatchObject({ type: "error" });
  expect(await readableText(redis.client, "chat")).not.toMatch(/secret|gone@/);
  await fourth.say("Recall");
  expect((await fourth.texts()).at(-1)).toBe("I know nothing about you.");
});

it("ends its streams on SIGTERM, and lets a run finish before it exits", async () => {
  const thread = as("last").thread();
  await thread.send("before [deploy] after");
  const worker = await chat.reached("deploy");
  const { origin } = chat.servers.find(({ child }) => child === worker);
  const stream = await as("last", origin).thread(thread.id).watch();
  const exited = once(worker, "exit");
  worker.kill("SIGTERM");
  await stream.closed;
  chat.open("deploy");
  expect(await exited).toEqual([0, null]);
  await thread.ended();
  expect(chat.at("deploy")).toEqual([worker]);
  expect((await thread.texts()).at(-1)).toBe("You said: before [deploy] after");
});

it("starts on loopback with no Redis and no API key", async () => {
  const child = forkExample("examples/chat-server/main.ts", { PORT: "0" });
  onTestFinished(() => void child.kill("SIGKILL"));
  const { value: line } = await createInterface(child.stdout)[Symbol.asyncIterator]().next();
  const [origin] = /http:\/\/127\.0\.0\.1:\d+$/.exec(line);
  expect(await (await fetch(origin)).text()).toContain("/main.js");
  const thread = as("guest", origin).thread();
  await thread.say("Hello");
  expect(await thread.texts()).toEqual(["Hello", "You said: Hello"]);
  child.kill("SIGINT");
  expect(await once(child, "exit")).toEqual([0, null]);
});
