import { RedisDeltaError } from "../errors.js";

/** `work`, or a `TIMEOUT`. BullMQ's calls have no time limit of their own. */
export function within<Result>(timeoutMs: number, work: Promise<Result>): Promise<Result> {
  let timer: NodeJS.Timeout;
  const late = new Promise<never>((_, reject) => {
    const problem = `Redis did not answer within ${timeoutMs} ms.`;
    timer = setTimeout(() => reject(new RedisDeltaError("TIMEOUT", problem)), timeoutMs);
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}
