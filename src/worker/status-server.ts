import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { messageOf, RedisDeltaError } from "../errors.js";

export interface Status {
  /** Rejects with what is wrong. */
  check(): Promise<unknown>;
  metrics(): Promise<string>;
}

type Answer = [status: number, type: string, body: string];

const json = (status: number, body: object): Answer => [status, "application/json", `${JSON.stringify(body)}\n`];

async function answer(status: Status, method = "", url = ""): Promise<Answer> {
  const [path] = url.split("?");
  if (path !== "/health" && path !== "/metrics") return json(404, { error: "There are /health and /metrics." });
  if (method !== "GET" && method !== "HEAD") return json(405, { error: "Use GET." });
  try {
    if (path === "/metrics") return [200, "text/plain; version=0.0.4; charset=utf-8", await status.metrics()];
    await status.check();
    return json(200, { status: "ok" });
  } catch (error) {
    return json(503, { status: "unavailable", error: messageOf(error) });
  }
}

export async function serveStatus(status: Status, { host, port }: { host: string; port: number }): Promise<Server> {
  const server = createServer((request, response) => {
    void answer(status, request.method, request.url).then(([code, type, body]) =>
      response.writeHead(code, { "content-type": type }).end(body),
    );
  });
  try {
    await once(server.listen(port, host), "listening");
    return server;
  } catch (cause) {
    throw new RedisDeltaError("INVALID_OPTION", `Cannot serve health and metrics: ${messageOf(cause)}.`, { cause });
  }
}
