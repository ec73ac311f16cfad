import type { Codec } from "../codec/codec.js";
import type { Catalog } from "../delta/catalog.js";
import { LogBuilder } from "./builder.js";
import type { Change } from "./change.js";
import type { Stored } from "./evaluate.js";
import { Plan } from "./plan.js";
import { Values } from "./values.js";

const CACHE_BYTES = 64 * 1024 * 1024;

/** Builds a log aside from changes, as appending them would have. */
export class LogWriter {
  private readonly values = new Values();
  private shrinksAt = CACHE_BYTES;

  constructor(
    private readonly codec: Codec,
    readonly builder = new LogBuilder(),
  ) {}

  get catalog(): Catalog<Stored> {
    return this.values.catalog;
  }

  async add(change: Change, aborted?: boolean): Promise<void> {
    const { values } = this;
    const plan = new Plan(this.builder, values.catalog, this.codec);
    await plan.add(change, aborted);
    for (const { stored, bytes } of plan.added) values.keep(stored, bytes);
    if (values.bytes > this.shrinksAt) {
      values.shrink();
      this.shrinksAt = Math.max(CACHE_BYTES, 2 * values.bytes);
    }
    await this.builder.cut();
  }
}
