import { randomUUID } from "node:crypto";
import { HumanMessage } from "@langchain/core/messages";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { getCookie } from "hono/cookie";
import { HTTPException } from "hono/http-exception";
import { streamSSE } from "hono/streaming";
import { z } from "zod";
import { memoriesOf } from "./agent.js";
import { type Backend, Conversation } from "./conversation.js";
import { stateOf, ThreadEvents, toJson } from "./protocol.js";
import { invalid, notFound, refusalFor } from "./refusals.js";
import { MAX_TEXT_LENGTH, MAX_TITLE_LENGTH, MAX_USER_LENGTH, type Summary } from "./shapes.js";

type Env = { Variables: { user: string; conversation: Conversation; title: unknown } };

const MAX_BODY_BYTES = 64 * 1024;
const HEARTBEAT_MS = 10_000;

// Only these fields are passed on. With the rest, a client could name another owner, or speak as the model or a tool.
const message = z.object({
  type: z.literal("human"),
  id: z.uuid().default(() => randomUUID()),
  content: z.string().trim().min(1).max(MAX_TEXT_LENGTH),
});
const command = z.discriminatedUnion("method", [
  z.object({
    id: z.number(),
    method: z.literal("run.start"),
    params: z.object({
      input: z.object({ messages: z.tuple([message]) }),
      metadata: z.object({ replaces: z.string().min(1).optional() }).optional(),
    }),
  }),
  z.object({
    id: z.number(),
    method: z.literal("input.respond"),
    params: z.object({ interrupt_id: z.string(), response: z.object({ approved: z.boolean() }) }),
  }),
]);
const subscription = z.object({ channels: z.array(z.string()).min(1) });
const renaming = z.object({ title: z.string().trim().min(1).max(MAX_TITLE_LENGTH) });

async function bodyOf<Body>(c: Context, schema: z.ZodType<Body>): Promise<Body> {
  const json: unknown = await c.req.json().catch(() => Promise.reject(invalid("The body must be JSON.")));
  const { data, error } = schema.safeParse(json);
  if (error) throw invalid(z.prettifyError(error));
  return data;
}

async function summaryOf(conversation: Conversation, title: unknown): Promise<Summary> {
  const status = (await conversation.latestRun())?.status;
  return { threadId: conversation.id, title: typeof title === "string" ? title : "Untitled", status };
}

function tooLarge(): never {
  throw new HTTPException(413, { message: `The body must be ${MAX_BODY_BYTES} bytes at most.` });
}

/** `closing` ends the event streams, whose clients then reconnect to another server. */
export function createRoutes(backend: Backend, closing: AbortSignal): Hono<Env> {
  const { saver, store } = backend;
  const app = new Hono<Env>();
  const streams = new Set<AbortController>();
  closing.addEventListener("abort", () => streams.forEach((stream) => stream.abort()));

  app.use(bodyLimit({ maxSize: MAX_BODY_BYTES, onError: tooLarge }), async (c, next) => {
    // This stands in for your own login. Never take a user's id from a client that has not proved it.
    const user = getCookie(c, "user");
    if (!user || user.length > MAX_USER_LENGTH) {
      throw new HTTPException(401, {
        message: `Name the user in the cookie "user", in at most ${MAX_USER_LENGTH} characters.`,
      });
    }
    c.set("user", user);
    c.header("cache-control", "no-store");
    await next();
  });

  app.use("/threads/:id/*", async (c, next) => {
    const id = c.req.param("id");
    if (!z.uuid().safeParse(id).success) throw notFound();
    const thread = await saver.getThreadInfo(id);
    // `useStream` makes the id of a new thread. Its first run claims it, and of two users only one can.
    const isAllowed = thread ? thread.owner === c.var.user : c.req.path.endsWith("/commands");
    if (!isAllowed) throw notFound();
    c.set("conversation", new Conversation(backend, id, c.var.user));
    c.set("title", thread?.info.title);
    await next();
  });

  // The routes that `useStream` calls.

  app.get("/threads/:id/state", async (c) => {
    const run = await c.var.conversation.latestRun();
    const state = stateOf(await c.var.conversation.read(run), run);
    return c.body(toJson(state), 200, { "content-type": "application/json" });
  });

  app.post("/threads/:id/commands", async (c) => {
    const { id, method, params } = await bodyOf(c, command);
    const { runId } = await (method === "input.respond"
      ? c.var.conversation.answer(params.interrupt_id, params.response)
      : c.var.conversation.say(new HumanMessage(params.input.messages[0]), params.metadata?.replaces));
    return c.json({ type: "success", id, result: { run_id: runId } });
  });

  app.post("/threads/:id/stream/events", async (c) => {
    const { channels } = await bodyOf(c, subscription);
    return streamSSE(c, async (sse) => {
      if (closing.aborted) return;
      const stream = new AbortController();
      const signal = AbortSignal.any([c.req.raw.signal, stream.signal]);
      streams.add(stream);
      const send = (events: unknown[]) => sse.write(events.map((event) => `data: ${toJson(event)}\n\n`).join(""));
      const heartbeat = setInterval(() => void sse.write(": heartbeat\n\n"), HEARTBEAT_MS);
      try {
        for await (const events of new ThreadEvents(c.var.conversation, signal)) {
          const wanted = events.filter(({ method }) => channels.includes(method.split(".")[0]));
          if (wanted.length > 0) await send(wanted);
        }
      } catch (error) {
        // An error event makes the client give up. After any other end it reconnects.
        const refusal = signal.aborted ? undefined : refusalFor(error);
        if (refusal?.status === 404) await send([{ type: "error", error: "no_such_run", message: refusal.message }]);
      } finally {
        clearInterval(heartbeat);
        streams.delete(stream);
      }
    });
  });

  app.post("/threads/:id/runs/:run/cancel", async (c) => {
    await c.var.conversation.stop(c.req.param("run"));
    return c.body(null, 204);
  });

  // The client looks here for the checkpoints of subagents, and this agent has none.
  app.post("/threads/:id/history", (c) => c.json([]));

  // The routes of the sidebar.

  app.get("/threads", async (c) => {
    const owner = c.var.user;
    const { threads, cursor } = await saver.findThreads({ owner, cursor: c.req.query("cursor") });
    const rows = threads.map(({ threadId, info }) => summaryOf(new Conversation(backend, threadId, owner), info.title));
    return c.json({ threads: await Promise.all(rows), cursor });
  });

  app.get("/threads/:id", async (c) => c.json(await summaryOf(c.var.conversation, c.var.title)));

  app.patch("/threads/:id", async (c) => {
    await saver.setThreadInfo(c.var.conversation.id, await bodyOf(c, renaming));
    return c.body(null, 204);
  });

  app.delete("/threads/:id", async (c) => {
    await saver.deleteThread(c.var.conversation.id, { final: true });
    return c.body(null, 204);
  });

  app.delete("/me", async (c) => {
    const { deleted } = await saver.deleteThreads({ owner: c.var.user });
    return c.json({ conversations: deleted, memories: await store.deleteNamespace(memoriesOf(c.var.user)) });
  });

  app.onError((error, c) => {
    const refusal = refusalFor(error);
    return c.json({ message: refusal.message }, refusal.status);
  });

  return app;
}
