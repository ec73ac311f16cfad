/** The width to which savers with text versions pad the counter, so that text order is counter order. */
const TEXT_DIGITS = 32;
const FRACTIONS = 2 ** 28;

/**
 * The version after `current`. LangGraph cannot compare a number with text, so a thread that came from a saver with text
 * versions keeps text ones.
 */
export function nextVersion(current: number | string | undefined): number {
  if (typeof current !== "string") {
    const next = Math.floor(current ?? 0) + 1;
    // Every step stores one, and random bits do not compress. These are too few to round up to the integer after.
    return next + Math.floor(Math.random() * FRACTIONS) / FRACTIONS;
  }
  const counter = String(BigInt(/^\d*/.exec(current)![0]) + 1n).padStart(TEXT_DIGITS, "0");
  return `${counter}.${Math.random().toFixed(16).slice(2)}` as unknown as number;
}
