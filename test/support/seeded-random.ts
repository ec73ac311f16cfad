import { createHash } from "node:crypto";

const SYLLABLES = [..."bcdfghjklmnprstvwz"].flatMap((consonant) => [..."aeiou"].map((vowel) => consonant + vowel));

/** A generator that depends only on `seed`, so that concurrent tasks can each have their own. */
export function seededRandom(...seed: unknown[]) {
  let state = createHash("sha1").update(JSON.stringify(seed)).digest().readUInt32LE() || 1;
  const next = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  /** From `min` to `max`, both included. */
  const int = (min: number, max: number) => min + Math.floor(next() * (max - min + 1));
  const pick = <T>(items: readonly T[]): T => items[int(0, items.length - 1)];
  /** Made-up words: they compress about as well as prose, and no two texts share a long run. */
  const text = (length: number) => {
    let words = "";
    while (words.length < length) words += pick(SYLLABLES) + (next() < 0.35 ? " " : "");
    return words.slice(0, length);
  };
  return { int, pick, text, chance: (probability: number) => next() < probability };
}

export type Random = ReturnType<typeof seededRandom>;

/** The same text for the same label. */
export const textOf = (label: unknown, length = 400) => seededRandom(label).text(length);

/** A source of bytes that do not compress. Each call gives new ones, and each run of the tests the same. */
export function seededBytes(seed: string) {
  let calls = 0;
  return (length: number) => createHash("shake256", { outputLength: length }).update(`${seed} ${calls++}`).digest();
}
