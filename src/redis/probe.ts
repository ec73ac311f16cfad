// A silent connection is replaced only if a new one works. Otherwise a slow server would be sent its work twice.
import { setTimeout as sleep } from "node:timers/promises";
import { inTime } from "./within.js";

const PROBE_MS = 2000;

/** Several connections may share a client, and their looks at it count as one when they are closer than this. */
export const LOOK_GAP_MS = 200;

/** Redis is silent while a request is on its way, and a slow link carries this much in a millisecond. */
export const SLOW_BYTES_PER_MS = 250;

/** Whether a new connection runs scripts. `PING` would not tell: `CLIENT PAUSE WRITE` lets it by, and holds scripts. */
export async function runsScripts(send: (command: [string, ...string[]]) => Promise<unknown>): Promise<boolean> {
  const works = await inTime(PROBE_MS, send(["EVAL", "return 1", "0"])).then(
    () => true,
    // Some hosts refuse a script that has no key, and a user who may only read is refused `EVAL`.
    (error: Error) => error.name === "ReplyError" && /^(ERR|NOPERM) /.test(error.message),
  );
  // When a pause ends, both connections are answered, in either order.
  if (works) await sleep(LOOK_GAP_MS, undefined, { ref: false });
  return works;
}
