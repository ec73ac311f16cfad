// Reads thread formats 1 and 2, as releases 0.1 and 0.2 store them, and never writes. It is loaded on first need.
//
// Beside `meta`, such a thread has the sorted set `index` with its records, a stream of deltas for each channel, and the
// hash `archive` with compressed segments of both. Format 2 adds only bundles and some kinds of patch.
import type { Legacy } from "../log/thread.js";
import { convert } from "./convert.js";
import { factsOf, fieldsOf } from "./meta.js";
import { Scan } from "./scan.js";

export { imageOfExport, type LegacyLine, legacyLine } from "./export.js";
export { fieldsOf, lifeOf } from "./meta.js";
export { imageOfObject } from "./object.js";

export const legacy: Legacy = {
  factsOf,
  async assertWhole(thread, meta) {
    if (meta.stub === undefined) await new Scan(thread, meta).assertWhole();
  },
  async load(thread, meta) {
    const scan = new Scan(thread, meta);
    return { image: await convert(await scan.all()), fields: fieldsOf(meta), oldKeys: scan.keys };
  },
};
