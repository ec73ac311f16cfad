// The chat server, as a child process. Its model waits before each word in brackets, and so does the refund of an order
// in brackets, until the test opens the gate of that name.
import { EventEmitter, once } from "node:events";
import { OfflineModel } from "../../examples/chat-server/offline-model.js";
import { startServer } from "../../examples/chat-server/server.js";

const opened = new Set<string>();
const gates = new EventEmitter();
process.on("message", (gate: string) => gates.emit(gate, opened.add(gate)));
process.on("disconnect", () => process.exit(1));

async function pass(text: string, signal: AbortSignal | undefined): Promise<void> {
  const [, gate] = /\[(\w+)\]/.exec(text) ?? [];
  if (gate === undefined) return;
  if (gate === "fail") throw new Error("The model's key is sk-1234.");
  process.send({ reached: gate });
  if (!opened.has(gate)) await once(gates, gate, { signal });
}

const server = await startServer({
  url: process.env.REDIS_URL,
  port: 0,
  leaseMs: Number(process.env.LEASE_MS) || undefined,
  model: new OfflineModel(pass),
  async payBack({ order, signal }) {
    process.send({ reached: `payment of ${order}` });
    await pass(order, signal);
  },
});
process.send({ origin: server.origin });

await once(process, "SIGTERM");
await server.close();
// The process must now end by itself.
process.channel.unref();
