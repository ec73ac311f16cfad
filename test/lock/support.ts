import { AsyncLocalStorage } from "node:async_hooks";
import { onTestFinished, vi } from "vitest";

/** Runs a function as code that holds no lock. */
export const outside = AsyncLocalStorage.snapshot();

export const block = (ms: number) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

export const isHeld = (saver, id = "t"): Promise<boolean> =>
  outside(() => saver.withLock(id, () => false, { waitMs: 0 })).catch((error) =>
    error.code === "LOCK_TIMEOUT" ? true : Promise.reject(error),
  );

/** The terms of a holder that looks stalled to Redis: no lease of this test is renewed. */
export function stalling() {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  return { leaseMs: 100 };
}

/** Takes a lock, and resolves to the function that gives it up. */
export function hold(saver, id = "t"): Promise<() => Promise<unknown>> {
  return new Promise((resolve, reject) => {
    const work = () => new Promise<void>((release) => resolve(() => (release(), held)));
    const held = outside(() => saver.withLock(id, work, { leaseMs: 600_000 })).catch(reject);
  });
}
