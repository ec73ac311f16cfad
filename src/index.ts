export { type ChannelReport, checkChannels } from "./channels/check-channels.js";
export { DiffChannel, type DiffChannelOptions } from "./channels/diff-channel.js";
export { flattenDiffChannels } from "./channels/flatten-diff-channels.js";
export { stampMessageIds } from "./channels/messages.js";
export { withDiffChains } from "./channels/with-diff-chains.js";
export type { CheckpointChanges } from "./checkpoint/feed/feed.js";
export type { StateChange } from "./checkpoint/feed/state-changes.js";
export type { DiffChainValue, DiffDelta } from "./delta/write-log.js";
export { type ErrorCode, RedisDeltaError } from "./errors.js";
export type { CompactResult } from "./maintenance/compact.js";
export type { PruneResult } from "./maintenance/prune/prune.js";
export type { RewriteResult } from "./maintenance/rewrite/rewrite.js";
export type { ChannelStats, ThreadStats } from "./maintenance/inspect/stats.js";
export type { ThreadSummary } from "./maintenance/inspect/summaries.js";
export type { VerifyResult } from "./maintenance/inspect/verify.js";
export { migrate } from "./migrate/migrate.js";
export type { MigrateOptions, MigrateProgress, MigrateResult } from "./migrate/options.js";
export type {
  ChangesOptions,
  CompactOptions,
  CopyOptions,
  FromUrlOptions,
  LockOptions,
  OffloadOptions,
  PruneOptions,
  RedisDeltaSaverOptions,
  RewriteOptions,
} from "./saver/options.js";
export type {
  DeleteThreadOptions,
  DeleteThreadsOptions,
  FindThreadsOptions,
  FoundThread,
  ThreadDetails,
  ThreadPage,
} from "./saver/owners.js";
export type { ThreadInfo, ThreadInfoChanges } from "./saver/thread-info.js";
export { RedisDeltaSaver } from "./saver/redis-delta-saver.js";
export type { ObjectStore } from "./transfer/offload/object-store.js";
export type { OffloadResult } from "./transfer/offload/offload.js";
export type { OperationEvent } from "./redis/operation.js";
export type { Credentials } from "./redis/options.js";
export type { LockedStream } from "./saver/locked-stream.js";
