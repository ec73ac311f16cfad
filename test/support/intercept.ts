import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { Redis } from "ioredis";
import { onTestFinished } from "vitest";
import { framesOf, stringsOf } from "./resp.js";

/** One call of a script, as it reaches the proxy. */
export interface Request {
  /** How many script calls came before it, since the proxy started. */
  index: number;
  keys: string[];
  args: Buffer[];
  bytes: number;
  /** Hands it to Redis, and resolves to the reply as it is on the wire. A second call runs the script again. */
  send(): Promise<Buffer>;
}

/**
 * Runs before Redis sees a request. When it returns, the request is sent unless it has done that itself, and the client
 * gets the last reply. As on any connection, a request that is held keeps back those behind it, so work that is done
 * meanwhile needs another client.
 */
export type Visit = (request: Request) => unknown;

function relay(client: Socket, upstream: Socket, visit: (request: Omit<Request, "index">) => unknown): void {
  const awaited: ((reply: Buffer) => void)[] = [];
  let isSubscriber = false;
  let turn = Promise.resolve();

  async function serve(frame: Buffer): Promise<void> {
    if (client.destroyed) return;
    const [verb, , count, ...rest] = stringsOf(frame);
    isSubscriber ||= /subscribe$/i.test(String(verb));
    if (isSubscriber) return void upstream.write(frame);
    let reply: Promise<Buffer> | undefined;
    const send = () => (reply = new Promise((resolve) => (awaited.push(resolve), upstream.write(frame))));
    if (/^eval/i.test(String(verb))) {
      const keys = rest.splice(0, Number(String(count))).map(String);
      await visit({ keys, args: rest, bytes: frame.length, send });
    }
    if (!client.destroyed) client.write(await (reply ?? send()));
  }

  client.on(
    "data",
    framesOf((frame) => void (turn = turn.then(() => serve(frame)))),
  );
  upstream.on(
    "data",
    framesOf((frame) => void (awaited.shift() ?? ((pushed) => client.write(pushed)))(frame)),
  );
}

/**
 * A proxy to a server on loopback that shows each script call to `visit`, and lasts until the test ends. Lend its
 * `client` to a saver, or give its `url` to another process.
 */
export async function intercept(server: { port: number }, visit: Visit = () => {}) {
  const sockets = new Set<Socket>();
  let isDead = false;
  const listener = createServer({ noDelay: true }, (client) => {
    if (isDead) return void client.destroy();
    const upstream = connect({ port: server.port, host: "127.0.0.1", noDelay: true });
    for (const socket of [client, upstream]) {
      sockets.add(socket);
      socket.on("error", () => {});
      socket.on("close", () => (sockets.delete(socket), client.destroy(), upstream.destroy()));
    }
    relay(client, upstream, (request) => proxy.visit({ ...request, index: proxy.requests++ }));
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const { port } = listener.address() as AddressInfo;
  const proxy = {
    port,
    url: `redis://127.0.0.1:${port}`,
    client: new Redis(port, "127.0.0.1", { retryStrategy: () => (isDead ? null : 5) }).on("error", () => {}),
    /** It may be replaced at any time. */
    visit,
    /** How many script calls have arrived. */
    requests: 0,
    /** Drops every connection, with the request or reply in hand. Clients connect again. */
    cut: () => sockets.forEach((socket) => socket.destroy()),
    /** As `cut`, for good. To Redis it is a process that was killed, and calls on `client` reject at once. */
    kill() {
      isDead = true;
      proxy.cut();
      if (listener.listening) listener.close();
    },
  };
  onTestFinished(() => (proxy.client.disconnect(), proxy.kill()));
  await once(proxy.client, "ready");
  return proxy;
}

export type Intercepted = Awaited<ReturnType<typeof intercept>>;

/**
 * Runs `work` on a client that dies before its first request, then before its second, until one lives to the end.
 * `check` runs after each death. Resolves to the number of deaths.
 */
export async function dieAtEachRequest(
  server: { port: number },
  work: (client: Redis, step: number) => Promise<unknown>,
  check: (step: number) => unknown = () => {},
): Promise<number> {
  for (let step = 0; ; step++) {
    const proxy: Intercepted = await intercept(server, ({ index }) => index === step && proxy.kill());
    await work(proxy.client, step).catch((error) => (proxy.requests > step ? undefined : Promise.reject(error)));
    // Nothing that it left for later may reach Redis while the next attempt runs.
    proxy.kill();
    if (proxy.requests <= step) return step;
    await check(step);
  }
}
