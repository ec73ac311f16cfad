import { setImmediate } from "node:timers/promises";
import pTimeout from "p-timeout";
import { RedisDeltaError } from "../errors.js";

/** What `pending` settles with, or a `TIMEOUT`. A reply may be waiting behind work that made the timer late. */
export function inTime<Result>(timeoutMs: number, pending: Promise<Result>): Promise<Result> {
  const late = (): Promise<never> =>
    Promise.reject(new RedisDeltaError("TIMEOUT", `No answer came within ${timeoutMs} ms.`));
  return pTimeout(pending, timeoutMs, () => Promise.race([pending, setImmediate().then(late)]));
}
