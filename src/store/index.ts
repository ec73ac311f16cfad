export type { CopyFromResult, StoreSource } from "./copy.js";
export type { StoreItem, StoreSearchItem } from "./item-codec.js";
export type {
  CopyFromOptions,
  RedisStoreOptions,
  StoreEmbeddings,
  StoreGetOptions,
  StoreOrder,
  StorePutOptions,
  StoreSearchOptions,
} from "./options.js";
export { RedisStore } from "./redis-store.js";
