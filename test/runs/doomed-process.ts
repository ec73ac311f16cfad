// A process that is to be killed. A thread's id ends in a number, which says where Redis stops hearing about that thread:
// before a request if it is even, and between that request and its reply if it is odd. So one kill meets every step.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { RedisDeltaSaver } from "../../src/index.js";
import { SCRIPTS } from "../../src/redis/scripts.generated.js";
import { createRuns, createRunWorker } from "../../src/runs/index.js";
import { go, mortal, silent } from "./graphs.js";

const [url, prefix, leaseMs, ...toStart] = process.argv.slice(2);
const client = new Redis(url);
const counts = new Map<string, number>();
const send = client.sendCommand.bind(client);

const names = new Map(
  Object.entries(SCRIPTS).flatMap(([name, text]) =>
    [text, createHash("sha1").update(text).digest("hex")].map((key) => [key, name]),
  ),
);

const lockTokens = new Set<string>();

/** Renewals, heartbeats, sweeps and asking again for a lock are no steps: a slow machine has more of them. */
function isPeriodic([script, keyCount, ...rest]: string[]): boolean {
  const [name, args] = [names.get(String(script)), rest.slice(Number(keyCount))];
  if (name === "take-lock") return lockTokens.size === lockTokens.add(String(args[0])).size;
  if (name === "log-run") return args.length === 2;
  return name === "index-run" ? args.at(-1) !== "" : name === "renew-lock" || name === "read-run";
}

client.sendCommand = (command: any, ...rest) => {
  const [id, step] = (/^eval/i.test(command.name) && /\w+#(\d+)/.exec(command.args.slice(1, 8).join(" "))) || [];
  if (!id) return send(command, ...rest);
  const reached = counts.get(id) ?? 0;
  if (isPeriodic(command.args)) return reached <= Number(step) ? send(command, ...rest) : command.promise;
  counts.set(id, reached + 2);
  if (reached + 1 < Number(step)) return send(command, ...rest);
  console.log(id);
  command.resolve = () => {};
  return reached + 1 === Number(step) ? send(command, ...rest) : command.promise;
};

const saver = new RedisDeltaSaver(client, { prefix, timeoutMs: 3_600_000 });
const runs = createRuns({ saver, url });
for (const id of toStart) void runs.start(id, go("in", { runId: "r" })).then(() => console.log(`started ${id}`));

/**
 * The thread "killer" kills the process. Step b of a thread that is to be rolled back cancels its own run. That of a run
 * with `heldUntil` waits for that key.
 */
async function visit(name, { configurable: { thread_id: id, heldUntil }, signal }) {
  if (id === "killer") process.kill(process.pid, "SIGKILL");
  if (name === "b" && heldUntil) {
    console.log("held");
    while (!(await client.exists(heldUntil))) await sleep(20, undefined, { signal });
  }
  if (name !== "b" || !id.startsWith("undone")) return;
  await runs.cancel(id, "r", { rollback: true });
  if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve));
  signal.throwIfAborted();
}
const terms = { leaseMs: Number(leaseMs), attempts: 100, concurrency: 1000, logger: silent };
if (toStart.length === 0) await createRunWorker({ saver, url, graphs: mortal(saver, visit), ...terms });
