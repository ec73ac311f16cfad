import { RedisDeltaError } from "../errors.js";
import { retry } from "../retry.js";
import { ThreadChanged } from "./refusals.js";

const MAX_ATTEMPTS = 12;

/** Repeats `work` while other maintenance, or a failover, changes the thread under it. */
export function untilSettled<Result>(work: () => Promise<Result>): Promise<Result> {
  return retry(work, { firstMs: 1, maxMs: 1000 }, (error, attempts) => {
    if (!(error instanceof ThreadChanged)) throw error;
    if (attempts < MAX_ATTEMPTS) return;
    const problem = `Other maintenance changed the thread ${attempts} times while this was working on it`;
    throw new RedisDeltaError("THREAD_BUSY", `${problem}. Nothing was lost; try again later.`);
  });
}
