import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { z } from "zod";
import { delayMs, minutes, optionsObject, withMethods } from "../options.js";
import { connectionOptions } from "../redis/options.js";

const MIB = 1024 * 1024;

/** What the store needs of LangChain's `Embeddings`. */
export interface StoreEmbeddings {
  embedDocuments(texts: string[]): Promise<ArrayLike<number>[]>;
  /** Without it, a query goes through `embedDocuments`. */
  embedQuery?(text: string): Promise<ArrayLike<number>>;
}

const embeddings = withMethods<StoreEmbeddings>("embedDocuments").optional();
export const ORDERS = ["namespace", "newest", "oldest", "updated"] as const;
/** By namespace and then oldest first; by time of creation; or the last put first. */
export type StoreOrder = (typeof ORDERS)[number];

const count = z.number().int().positive();

const indexOptions = optionsObject({
  /** How many numbers a vector has. */
  dims: count.max(65_536),
  /** Turns texts into vectors. */
  embeddings,
  /** The official Redis store's name for `embeddings`. */
  embed: embeddings,
  /** The paths in a value whose texts are embedded. `"$"` is the whole value as JSON. */
  fields: z.array(z.string()).default(["$"]),
  /** The score is the cosine, e to the minus squared distance, or the inner product. */
  distanceType: z.enum(["cosine", "l2", "ip"]).default("cosine"),
  /** A search with a query leaves out the items that score less. */
  similarityThreshold: z.number().optional(),
  /** Accepted from the official Redis store's options. Vectors are always stored as float32. */
  vectorStorageType: z.string().optional(),
}).refine((index) => !index.embeddings !== !index.embed, "give either embeddings or embed");

export const storeOptions = optionsObject({
  /** Every key starts with it. A saver may have the same one. */
  prefix: z
    .string()
    .min(1)
    .regex(/^[^{}\p{Cs}]*$/u, "must not contain braces, which would put every item in one Cluster slot")
    .default("langgraph"),
  /** An item expires this many minutes after it was last put. */
  defaultTTL: minutes.optional(),
  /** Whether an item's TTL starts again when `get` or `search` returns it. */
  refreshOnRead: z.boolean().optional(),
  /** The official Redis store's place for `defaultTTL` and `refreshOnRead`. */
  ttl: optionsObject({ defaultTTL: minutes.optional(), refreshOnRead: z.boolean().optional() }).optional(),
  /** The order of a search that names none and has no query. A graph's `config.store` cannot name one. */
  order: z.enum(ORDERS).default("namespace"),
  /** Turns on semantic search. */
  index: indexOptions.optional(),
  /** Values and vectors go through it before they leave the process. Namespaces and keys do not. */
  serde: withMethods<SerializerProtocol>("dumpsTyped", "loadsTyped").optional(),
  /** What the process keeps of the listings, vectors and values that it has searched. */
  cache: z.union([z.boolean(), optionsObject({ maxBytes: count.optional() })]).default(true),
  /** A call past one of these is refused before anything is written. */
  limits: optionsObject({
    /** Of one item's value, counting a character as a byte, of its texts to embed, and of its vectors. */
    maxValueBytes: count.max(160 * MIB).default(32 * MIB),
    /** How deeply a value or a filter may nest. */
    maxDepth: z.number().int().min(4).max(1000).default(256),
    /** Of a namespace's labels together, and of a key, in characters. */
    maxIdLength: count.default(8192),
    /** How many items may lie under the prefix of a search with a query, or of one in order of time. */
    maxSearchItems: count.default(100_000),
  }).prefault({}),
  /** How long a call to Redis may take, retries included. */
  timeoutMs: delayMs.positive().default(10_000),
  /** A write is acknowledged only once this many replicas hold it. */
  minReplicas: z.number().int().nonnegative().default(0),
  /** How to reach the servers that a URL names: Cluster, Sentinel, TLS. */
  connection: connectionOptions.optional(),
});

export const putOptions = optionsObject({
  /** The paths to embed instead of `index.fields`, or `false` for none. */
  index: z.union([z.boolean(), z.array(z.string())]).nullish(),
  /** The item's own TTL in minutes. With `null` it does not expire. */
  ttl: minutes.nullish(),
});

export const copyFromOptions = optionsObject({
  /** Copy only the items under this namespace prefix. */
  prefix: z.array(z.string()).default([]),
  /** Replace items that this store has already. */
  overwrite: z.boolean().default(false),
});

export function cacheBytesOf({ cache }: StoreSettings): number {
  if (cache === false) return 0;
  return (cache === true ? undefined : cache.maxBytes) ?? 128 * MIB;
}

export type RedisStoreOptions = z.input<typeof storeOptions>;
export type StorePutOptions = z.input<typeof putOptions>;
export type CopyFromOptions = z.input<typeof copyFromOptions>;
export type StoreSettings = z.output<typeof storeOptions>;
export type IndexSettings = z.output<typeof indexOptions>;

export interface StoreGetOptions {
  /** Overrides `refreshOnRead` for this call. */
  refreshTTL?: boolean;
}

export interface StoreSearchOptions extends StoreGetOptions {
  /** For each field of the value, what it must equal, or operators such as `{ $gte: 4 }`. `$or` and `$and` join filters. */
  filter?: Record<string, unknown>;
  /** Ranks the items by how near they are to this text. It needs the `index` option. */
  query?: string;
  /** Overrides the store's `order` for this call. A search with a query goes by score, and takes none. */
  order?: StoreOrder;
  /** 10 unless given. */
  limit?: number;
  offset?: number;
  /** Overrides `index.similarityThreshold` for this call. */
  similarityThreshold?: number;
}
