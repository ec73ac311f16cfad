import { SAVER_NAMES, type SaverName } from "./savers/contenders.js";

export const SECTIONS = [
  "chat",
  "storage",
  "throughput",
  "workloads",
  "delay",
  "processes",
  "long",
  "worker",
  "process-memory",
] as const;
export type Section = (typeof SECTIONS)[number];

/** The sizes that the targets are stated for, in turns unless named otherwise. */
const SIZES = {
  short: [10, 25, 50, 100],
  headline: 500,
  long: 5000,
  storage: 200,
  workloads: 50,
  attachment: 10,
  delay: 50,
  throughput: 20,
  threads: 10_000,
  cacheBytes: 8_000_000,
};
export type Sizes = typeof SIZES;

export const CONVERSATIONS = 32;

export interface Plan {
  mode: "quick" | "full";
  /** Multiplies every size. Targets are judged only at 1. */
  scale: number;
  sizes: Sizes;
  sections: Section[];
  savers: SaverName[];
}

export interface Choice {
  full?: boolean;
  section?: Section[];
  saver?: SaverName[];
  scale: number;
}

const QUICK_SECTIONS: Section[] = ["chat", "storage", "throughput"];
const QUICK_SAVERS: SaverName[] = ["ours", "ours-compacted", "memory", "memory-delta", "limit", "pings"];

export function makePlan({ full, section, saver, scale }: Choice): Plan {
  const scaled = (size: number) => Math.max(2, Math.round(size * scale));
  const { short, ...others } = SIZES;
  const sizes = {
    ...Object.fromEntries(Object.entries(others).map(([name, size]) => [name, scaled(size)])),
    short: [...new Set((full ? short : [10, 100]).map(scaled))],
  } as Sizes;
  return {
    mode: full ? "full" : "quick",
    scale,
    sizes,
    sections: section ?? (full ? [...SECTIONS] : QUICK_SECTIONS),
    savers: saver ?? (full ? SAVER_NAMES : QUICK_SAVERS),
  };
}
