import { once } from "node:events";
import { Worker } from "node:worker_threads";

// It runs on a thread of its own, so that a busy saver does not add to the delay. A timer alone is up to a millisecond
// late, so the last stretch is spent checking the clock.
const PROXY = `
  const { connect, createServer } = require("node:net");
  const { parentPort, workerData: { port, delayMs } } = require("node:worker_threads");
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port, host: "127.0.0.1", noDelay: true });
    const waiting = [];
    const deliver = () => {
      while (waiting[0]?.due <= performance.now()) upstream.write(waiting.shift().chunk);
      const left = waiting[0]?.due - performance.now();
      if (left > 2) setTimeout(deliver, left - 2);
      else if (waiting.length > 0) setImmediate(deliver);
    };
    client.on("data", (chunk) => waiting.push({ chunk, due: performance.now() + delayMs }) === 1 && deliver());
    upstream.pipe(client);
    for (const socket of [client, upstream]) socket.on("error", () => {});
  });
  server.listen(0, "127.0.0.1", () => parentPort.postMessage(server.address().port));`;

/** A URL that leads to the same server on loopback, with `delayMs` added to each round trip. */
export async function distantUrl(url: string, delayMs: number): Promise<string> {
  const distant = new URL(url);
  const proxy = new Worker(PROXY, { eval: true, workerData: { port: Number(distant.port), delayMs } });
  const [port] = (await once(proxy, "message")) as [number];
  proxy.unref();
  distant.port = String(port);
  return distant.href;
}
