import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { serve } from "@hono/node-server";
import { RedisDeltaSaver } from "langgraph-redis-delta";
import { createRuns, createRunWorker } from "langgraph-redis-delta/runs";
import { RedisStore } from "langgraph-redis-delta/store";
import { createAssistant, type Services } from "./agent.js";
import { createRoutes } from "./routes.js";
import { servePage } from "./serve-page.js";

export interface ServerOptions extends Services {
  url: string;
  port: number;
  /** How long the runs of a dead process wait for another. */
  leaseMs?: number;
}

const HOSTNAME = "127.0.0.1";
const GRACE_MS = 20_000;

/** A web server and a worker. They share nothing but Redis, so start any number, together or apart. */
export async function startServer(options: ServerOptions): Promise<{ origin: string; close(): Promise<void> }> {
  const { url, port, leaseMs } = options;
  const saver = await RedisDeltaSaver.fromUrl(url, { prefix: "chat", ownerKey: "user_id" });
  const store = await RedisStore.fromUrl(url, { prefix: "chat" });
  const assistant = createAssistant(saver, store, options);
  const runs = createRuns({ saver, url });

  const closing = new AbortController();
  const app = (await servePage()).route("/", createRoutes({ saver, store, runs, assistant }, closing.signal));
  const server = serve({ fetch: app.fetch, hostname: HOSTNAME, port }) as Server;
  await once(server, "listening");
  const worker = await createRunWorker({ saver, url, graphs: { assistant }, leaseMs, graceMs: GRACE_MS });

  return {
    origin: `http://${HOSTNAME}:${(server.address() as AddressInfo).port}`,
    /** Takes no new request or run. Runs under way get time to end, and are then handed to another worker. */
    async close() {
      const closed = once(server.close(), "close");
      closing.abort();
      const idle = setInterval(() => server.closeIdleConnections(), 100);
      const late = setTimeout(() => server.closeAllConnections(), GRACE_MS);
      await Promise.all([closed, worker.close()]);
      clearInterval(idle);
      clearTimeout(late);
      await runs.close();
      await Promise.all([saver.end(), store.end()]);
    },
  };
}
