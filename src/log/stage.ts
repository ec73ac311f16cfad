import { setTimeout as sleep } from "node:timers/promises";
import { isError } from "../errors.js";
import { randomToken } from "../format/bytes.js";
import type { Page } from "../format/image.js";
import type { Argument } from "../redis/driver.js";
import { inRequests, MAX_REQUEST_BYTES } from "./fetch.js";
import { outcomeOf, type Reply, statusOf } from "./refusals.js";
import type { Thread } from "./thread.js";

const HELD_PAUSE_MS = 20;

const sizeOf = ([name, bytes]: Page): number => name.length + bytes.length;

/** Gets the pages of one seal or replace to Redis: with the script that commits them if they fit, and else ahead of it. */
export class Stage {
  readonly token = randomToken();
  private readonly staged = new Set<string>();

  constructor(
    private readonly thread: Thread,
    /** Whether the commit frees memory, and so may go on when Redis is full. */
    private readonly freesMemory: boolean,
    /** Whether the commit needs the thread to be there. No page is then stored once it has been deleted. */
    private readonly needsThread = true,
  ) {}

  get isUsed(): boolean {
    return this.staged.size > 0;
  }

  /** Resolves to the arguments for the pages that are still to be sent, which fit beside `otherBytes`. */
  async prepare(pages: readonly Page[], otherBytes: number): Promise<Argument[]> {
    const rest = pages.filter(([name]) => !this.staged.has(name));
    if (rest.reduce((sum, page) => sum + sizeOf(page), otherBytes) <= MAX_REQUEST_BYTES) return rest.flat();
    for (const request of inRequests(rest, sizeOf)) {
      const flags = [!this.isUsed, this.freesMemory, this.needsThread].map((isSet) => (isSet ? "1" : ""));
      const args = [this.token, ...flags, ...request.flat()];
      const moreKeys = [this.thread.keys.stage];
      while (outcomeOf(await this.thread.send("stage", args, { moreKeys })) === "held") await sleep(HELD_PAUSE_MS);
      for (const [name] of request) this.staged.add(name);
    }
    return [];
  }

  /** Gives up what a commit that ended in `error` has left. What cannot be given up now runs out by itself. */
  async release(error?: unknown): Promise<void> {
    if (isError(error, "TIMEOUT")) return;
    await this.thread.send("release", [this.token], { moreKeys: [this.thread.keys.stage] }).catch(() => {});
  }
}

/** Whether two handles on one id reach the same keys. Only a write shows that, since a server can go by many addresses. */
export async function sharesKeys(written: Thread, read: Thread): Promise<boolean> {
  const stage = new Stage(written, true);
  await written.send("stage", [stage.token, "1", "1", ""], { moreKeys: [written.keys.stage] });
  try {
    const call = { script: "read-pages", keys: read.keys.all.with(2, read.keys.stage), args: ["?", "token"] } as const;
    return statusOf((await read.keyspace.connection.run(read.operation, call)) as Reply) === "ok";
  } finally {
    await stage.release();
  }
}
