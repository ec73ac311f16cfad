export type StoreName = "ours" | "memory" | "postgres" | "official" | "limit" | "pings";
export type ChannelKind = "plain" | "diff" | "delta";

export interface Contender {
  title: string;
  store: StoreName;
  channel: ChannelKind;
  /** Compacted before the timed turns, and again before it is read and weighed. */
  compacted?: boolean;
}

const contenders = {
  ours: { title: "RedisDeltaSaver", store: "ours", channel: "plain" },
  "ours-compacted": { title: "RedisDeltaSaver, compacted", store: "ours", channel: "plain", compacted: true },
  "ours-diff": { title: "RedisDeltaSaver, DiffChannel", store: "ours", channel: "diff" },
  "ours-diff-compacted": {
    title: "RedisDeltaSaver, DiffChannel, compacted",
    store: "ours",
    channel: "diff",
    compacted: true,
  },
  "ours-delta": { title: "RedisDeltaSaver, DeltaChannel", store: "ours", channel: "delta" },
  "ours-delta-compacted": {
    title: "RedisDeltaSaver, DeltaChannel, compacted",
    store: "ours",
    channel: "delta",
    compacted: true,
  },
  memory: { title: "MemorySaver", store: "memory", channel: "plain" },
  "memory-delta": { title: "MemorySaver, DeltaChannel", store: "memory", channel: "delta" },
  postgres: { title: "PostgresSaver", store: "postgres", channel: "plain" },
  "postgres-delta": { title: "PostgresSaver, DeltaChannel", store: "postgres", channel: "delta" },
  official: { title: "Official RedisSaver", store: "official", channel: "plain" },
  limit: { title: "The limit", store: "limit", channel: "plain" },
  pings: { title: "The limit, with round trips", store: "pings", channel: "plain" },
} satisfies Record<string, Contender>;

export type SaverName = keyof typeof contenders;
export const CONTENDERS: Record<SaverName, Contender> = contenders;
export const SAVER_NAMES = Object.keys(CONTENDERS) as SaverName[];

/** Whether it is a yardstick that stores nothing. */
export function isLimit(name: SaverName): boolean {
  return name === "limit" || name === "pings";
}

export function isPeer(name: SaverName): boolean {
  return CONTENDERS[name].store !== "ours" && !isLimit(name);
}
