import type { Codec } from "../codec/codec.js";
import type { Catalog } from "../delta/catalog.js";
import type { HistoryRecord } from "../format/records.js";
import { LogBuilder } from "./builder.js";
import type { Change, ChannelValue } from "./change.js";
import type { Sink } from "./draft.js";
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

  add(change: Change, aborted?: boolean): Promise<void> {
    return this.write(this.builder, change, aborted);
  }

  /** Adds a history record with other values, one for each of its cells. They are planned as a task's writes are. */
  addHistory(record: HistoryRecord, values: readonly ChannelValue[]): Promise<void> {
    const { builder } = this;
    const sink: Sink = {
      get nextNumber() {
        return builder.nextNumber;
      },
      addPacked: (delta) => builder.addPacked(delta),
      addRecord: ({ cells }) =>
        builder.addRecord({ ...record, cells: cells.map((cell, i) => ({ ...cell, taskId: record.cells[i].taskId })) }),
    };
    const { namespace, id } = record;
    const indexed = values.map((value, index) => ({ ...value, index }));
    return this.write(sink, { kind: "writes", namespace, id, taskId: "", taskPath: "", values: indexed });
  }

  private async write(sink: Sink, change: Change, aborted?: boolean): Promise<void> {
    const { values } = this;
    const plan = new Plan(sink, values.catalog, this.codec);
    await plan.add(change, aborted);
    for (const { stored, bytes } of plan.added) values.keep(stored, bytes);
    if (values.bytes > this.shrinksAt) {
      values.shrink([]);
      this.shrinksAt = Math.max(CACHE_BYTES, 2 * values.bytes);
    }
    await this.builder.cut();
  }
}
