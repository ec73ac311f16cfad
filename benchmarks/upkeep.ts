export const COMPACT_EVERY = 10;

/** What is done to a thread before it is weighed. */
export const UPKEEP = {
  none: "no compaction",
  compact: "compacted at the end",
  prune: "pruned to one checkpoint, then compacted",
  "compact-often": `compacted every ${COMPACT_EVERY} turns`,
};
