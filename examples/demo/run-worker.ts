import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const COMMAND = fileURLToPath(new URL("../../dist/esm/cli/main.js", import.meta.url));

/** Runs the package's `worker` command, as an operator would, until it has compacted one thread. */
export async function runWorker(url: string): Promise<void> {
  // A deployment would leave --idle at its ten minutes.
  const args = ["worker", "--url", url, "--every", "5m", "--idle", "0s"];
  console.log(`   $ langgraph-redis-delta ${args.join(" ")}`);
  const worker = spawn(process.execPath, [COMMAND, ...args], { stdio: ["ignore", "pipe", "inherit"] });
  const closed = once(worker, "close");
  try {
    for await (const line of createInterface(worker.stdout)) {
      const { level, msg, error, compacted, durationMs } = JSON.parse(line);
      if (level === "error") throw new Error(`The worker failed: ${error}`);
      if (msg === "thread compacted") return console.log(`   It packed ${compacted} checkpoints in ${durationMs} ms.`);
    }
    throw new Error("The worker stopped before it had compacted the thread.");
  } finally {
    worker.stdout.resume();
    worker.kill("SIGTERM");
    await closed;
  }
}
