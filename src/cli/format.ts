import { escape } from "../escape.js";

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const TIME_UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 });

export function bytes(count: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), BYTE_UNITS.length - 1);
  return `${(count / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${BYTE_UNITS[power]}`;
}

export function span(ms: number): string {
  const [unit, size] = TIME_UNITS.find(([, length]) => ms >= 2 * length) ?? ["s", 1000];
  return `${Math.round(ms / size)}${unit}`;
}

/** In UTC, to the second. */
export function time(when: Date | number): string {
  return new Date(when).toISOString().replace(/\.\d+Z$/, "Z");
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** A name as it is, or as a JSON string where it could not be told from its surroundings or from another name. */
export function name(text: string): string {
  return /^$|[\s"\\]/.test(text) || escape(text) !== text ? escape(JSON.stringify(text)) : text;
}
