// `npm run chat-server`: a chat page and its backend. It needs no Redis and no API key. See docs/chat-server.md.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { startRedis } from "../../test/support/servers/redis-server.js";
import { OfflineModel } from "./offline-model.js";
import { startServer } from "./server.js";

const PAYMENT_MS = 2000;

function fail(error: Error): never {
  console.error(error.message);
  process.exit(1);
}

const { data: port } = z.coerce.number().int().min(0).max(65_535).default(3000).safeParse(process.env.PORT);
if (port === undefined) fail(new Error("PORT must be a whole number from 0 to 65535."));

const redis = process.env.REDIS_URL ? undefined : await startRedis().catch(fail);
const server = await startServer({
  url: redis?.url ?? process.env.REDIS_URL!,
  port,
  model: new OfflineModel(),
  payBack: ({ signal }) => sleep(PAYMENT_MS, undefined, { signal }),
}).catch(async (error: Error) => {
  await redis?.stop();
  fail(error);
});
const stopping = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
console.log(`Listening on ${server.origin}`);
if (redis)
  console.log(`Conversations last until it stops. To start another server, set REDIS_URL=${redis.url} and PORT.`);

await stopping;
// Ctrl-C reaches a private Redis too, and its data goes with it, so there is nothing to wait for.
await (redis ? redis.stop() : server.close());
console.log("Stopped.");
if (redis) process.exit(0);
