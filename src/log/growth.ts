import type { View } from "./view.js";

/** How far a thread has grown, for those who decide when it is due for maintenance. */
export interface Growth {
  readonly checkpoints: number;
  readonly uncompacted: number;
  readonly bytes: number;
  /** How many checkpoints and bytes its last prune left. */
  readonly retained: number;
  readonly retainedBytes: number;
}

/** Told after each write how many checkpoints it added. */
export type OnWritten = (threadId: string, growth: Growth, written: number) => void;

export function growthOf({ version: { checkpoints }, directory, storedBytes }: View): Growth {
  const { compacted, retained, retainedBytes } = directory;
  return { checkpoints, uncompacted: checkpoints - compacted, bytes: storedBytes, retained, retainedBytes };
}
