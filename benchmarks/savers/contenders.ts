export type BackendName = "ours" | "memory" | "postgres" | "official" | "limit" | "append";
export type ChannelKind = "plain" | "diff" | "delta";

export interface Contender {
  title: string;
  backend: BackendName;
  channel: ChannelKind;
  /** Compacted before the timed turns, and again before it is read and weighed. */
  compacted?: boolean;
  /** How many savers, each with a cache of its own, serve a thread's turns in rotation. */
  workers?: number;
}

const contenders = {
  ours: { title: "RedisDeltaSaver", backend: "ours", channel: "plain" },
  "ours-compacted": { title: "RedisDeltaSaver, compacted", backend: "ours", channel: "plain", compacted: true },
  "ours-two-workers": { title: "RedisDeltaSaver, two workers", backend: "ours", channel: "plain", workers: 2 },
  "ours-diff": { title: "RedisDeltaSaver, DiffChannel", backend: "ours", channel: "diff" },
  "ours-delta": { title: "RedisDeltaSaver, DeltaChannel", backend: "ours", channel: "delta" },
  memory: { title: "MemorySaver", backend: "memory", channel: "plain" },
  "memory-delta": { title: "MemorySaver, DeltaChannel", backend: "memory", channel: "delta" },
  postgres: { title: "PostgresSaver", backend: "postgres", channel: "plain" },
  official: { title: "Official RedisSaver", backend: "official", channel: "plain" },
  append: { title: "Append limit", backend: "append", channel: "plain" },
  limit: { title: "Reference limit", backend: "limit", channel: "plain" },
} satisfies Record<string, Contender>;

export type SaverName = keyof typeof contenders;
export const CONTENDERS: Record<SaverName, Contender> = contenders;
export const SAVER_NAMES = Object.keys(CONTENDERS) as SaverName[];

/** The cell that names a row's saver. */
export function saverTitle({ saver }: { saver: SaverName }): string {
  return CONTENDERS[saver].title;
}

/** Whether it is a yardstick, from which a thread could not be read back. */
export function isLimit(name: SaverName): boolean {
  return name === "limit" || name === "append";
}

/** Whether it is another project's saver. */
export function isPeer(name: SaverName): boolean {
  return ["memory", "postgres", "official"].includes(CONTENDERS[name].backend);
}
