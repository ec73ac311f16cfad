// What no turn needs. Each function loads its module when it is first called.
import type * as Feed from "../checkpoint/feed/feed.js";
import type * as Compact from "../maintenance/compact.js";
import type * as Stats from "../maintenance/inspect/stats.js";
import type * as Summaries from "../maintenance/inspect/summaries.js";
import type * as Verify from "../maintenance/inspect/verify.js";
import type * as Prune from "../maintenance/prune/prune.js";
import type * as Rewrite from "../maintenance/rewrite/rewrite.js";
import type * as Image from "../transfer/image.js";
import type * as Offload from "../transfer/offload/offload.js";

export const compact: typeof Compact.compact = async (...args) =>
  (await import("../maintenance/compact.js")).compact(...args);
export const prune: typeof Prune.prune = async (...args) =>
  (await import("../maintenance/prune/prune.js")).prune(...args);
export const rewrite: typeof Rewrite.rewrite = async (...args) =>
  (await import("../maintenance/rewrite/rewrite.js")).rewrite(...args);
export const stats: typeof Stats.stats = async (...args) =>
  (await import("../maintenance/inspect/stats.js")).stats(...args);
export const verify: typeof Verify.verify = async (...args) =>
  (await import("../maintenance/inspect/verify.js")).verify(...args);
export const offload: typeof Offload.offload = async (...args) =>
  (await import("../transfer/offload/offload.js")).offload(...args);
export const readImage: typeof Image.readImage = async (...args) =>
  (await import("../transfer/image.js")).readImage(...args);
export const writeImage: typeof Image.writeImage = async (...args) =>
  (await import("../transfer/image.js")).writeImage(...args);

export const changes: typeof Feed.changes = async function* (...args) {
  yield* (await import("../checkpoint/feed/feed.js")).changes(...args);
};
export const summaries: typeof Summaries.summaries = async function* (...args) {
  yield* (await import("../maintenance/inspect/summaries.js")).summaries(...args);
};
