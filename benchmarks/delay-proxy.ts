import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { Redis } from "ioredis";
import { repeat, summarise, time } from "./measure/sampling.js";

export const DELAY_MS = 1;

/** A loopback proxy that holds each request for DELAY_MS. It runs in the benchmark's main process, which is idle. */
export async function delayed(serverUrl: string): Promise<string> {
  const url = new URL(serverUrl);
  const upstream = { host: url.hostname, port: Number(url.port), noDelay: true };
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect(upstream);
    client.on("data", (chunk) => setTimeout(() => server.write(chunk), DELAY_MS));
    server.pipe(client);
    for (const event of ["error", "close"]) {
      client.on(event, () => server.destroy());
      server.on(event, () => client.destroy());
    }
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  url.port = String((proxy.address() as AddressInfo).port);
  return url.href;
}

async function pingMs(url: string): Promise<number> {
  const client = new Redis(url);
  const times = await repeat(() => time(() => client.ping()), { least: 200, most: 200, budgetMs: 0 });
  client.disconnect();
  return summarise(times).median;
}

/** Timers are coarse, so the delay is measured and not assumed. */
export async function measureAddedDelay(redisUrl: string): Promise<number> {
  return (await pingMs(await delayed(redisUrl))) - (await pingMs(redisUrl));
}
