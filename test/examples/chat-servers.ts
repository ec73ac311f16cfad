import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import { expect } from "vitest";

/** Runs a file of the example, whose imports of the package by name then lead to src/. */
export function forkExample(file: string, env: Record<string, string>): ChildProcess {
  return fork(file, {
    execArgv: ["--import", "tsx"],
    env: { PATH: process.env.PATH, TSX_TSCONFIG_PATH: "test/examples/tsconfig.sources.json", ...env },
    stdio: ["ignore", "pipe", "inherit", "ipc"],
  });
}

/** Processes of gated-server.ts, behind a proxy that sends each request to the next one that is alive. */
export async function startChatServers(count: number, env: Record<string, string>) {
  const arrivals: { gate: string; child: ChildProcess }[] = [];
  const servers = await Promise.all(
    Array.from({ length: count }, async () => {
      const child = forkExample("test/examples/gated-server.ts", env);
      child.stdout.resume();
      const origin = await new Promise<string>((resolve, reject) => {
        child.on("message", ({ origin: own, reached }: any) =>
          own ? resolve(own) : arrivals.push({ gate: reached, child }),
        );
        child.once("exit", () => reject(new Error("A chat server did not start.")));
      });
      return { child, origin, requests: 0 };
    }),
  );

  let turn = 0;
  const proxy = createServer((incoming, outgoing) => {
    const alive = servers.filter(({ child }) => !child.killed);
    const server = alive[turn++ % alive.length];
    server.requests++;
    const { method, headers, url } = incoming;
    const upstream = request(server.origin + url, { method, headers, agent: false }, (response) => {
      outgoing.writeHead(response.statusCode, response.headers).flushHeaders();
      pipeline(response, outgoing, () => {});
    });
    upstream.on("error", () => outgoing.destroy());
    outgoing.on("close", () => upstream.destroy());
    incoming.pipe(upstream);
  });
  proxy.keepAliveTimeout = 0;
  await once(proxy.listen(0, "127.0.0.1"), "listening");

  /** The processes that have come to a gate, once for each time. */
  const at = (gate: string) => arrivals.filter((arrival) => arrival.gate === gate).map(({ child }) => child);
  return {
    origin: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`,
    servers,
    at,
    async reached(gate: string): Promise<ChildProcess> {
      await expect.poll(() => at(gate).length).toBeGreaterThan(0);
      return at(gate).at(-1);
    },
    open(gate: string): void {
      for (const { child } of servers) if (child.connected) child.send(gate, () => {});
    },
    stop(): void {
      for (const { child } of servers) child.kill("SIGKILL");
      proxy.close().closeAllConnections();
    },
  };
}
