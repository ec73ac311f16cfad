// A batch costs a worker as much as several tokens do. So a worker whose event loop is full sends fewer and larger ones, and
// one with time to spare sends each token at once.

const WINDOW_MS = 100;
const STEP_MS = 20;
export const LONGEST_MS = 100;
/** The shares of time at work above which the spacing grows, and below which it shrinks. */
const [FULL, EASY] = [0.9, 0.75];

let before = performance.eventLoopUtilization();
let lookedAt = 0;
let spacing = 0;

/** How long this process leaves between one run's batches of tokens, in ms. */
export function spacingMs(now: number): number {
  if (now - lookedAt < WINDOW_MS) return spacing;
  const current = performance.eventLoopUtilization();
  const { utilization } = performance.eventLoopUtilization(current, before);
  if (utilization > FULL) spacing = Math.min(spacing + STEP_MS, LONGEST_MS);
  else if (utilization < EASY) spacing = utilization < EASY / 2 ? 0 : Math.max(spacing - STEP_MS, 0);
  [before, lookedAt] = [current, now];
  return spacing;
}
