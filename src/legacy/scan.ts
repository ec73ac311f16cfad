import { damaged } from "../errors.js";
import { byteCount } from "../format/bytes.js";
import { ThreadChanged, torn } from "../log/refusals.js";
import type { Meta, Thread } from "../log/thread.js";
import type { ScriptName } from "../redis/connection.js";
import type { Argument } from "../redis/driver.js";
import type { Stored } from "./convert.js";
import { parseLayout, type State, stateOf } from "./meta.js";

/** A row of the archive's field `segments` is a seq (4) and a segment's id (8). */
const ROW_BYTES = 12;

/** Reads a thread in pages. It only grows within an epoch, so the pages add up to the thread as `meta` describes it. */
export class Scan {
  /** The thread's keys besides `meta`. */
  readonly keys: readonly string[];
  private readonly state: State;

  constructor(
    private readonly thread: Thread,
    private readonly meta: Meta,
  ) {
    this.state = stateOf(meta);
    this.keys = thread.keys.legacy(this.state.streams);
  }

  async all(): Promise<Stored> {
    const { state } = this;
    const layout = parseLayout(this.meta.layout ?? "", state);
    const [members, entries, segments] = await Promise.all([this.members(), this.entries(), this.segments()]);
    return { ...layout, state, members, entries, segments };
  }

  /** Throws if a key or a member is lost. A thread that has just been compacted or deleted has lost nothing. */
  async assertWhole(): Promise<void> {
    await this.field("").catch((error: unknown) => {
      if (!(error instanceof ThreadChanged)) throw error;
    });
  }

  private async members(): Promise<Buffer[]> {
    const members: Buffer[] = [];
    for (let hasMore = 1, page: Buffer[]; hasMore; members.push(...page)) {
      [page, hasMore] = await this.page<[Buffer[], number]>("legacy-members", [members.at(-1) ?? ""]);
    }
    return members;
  }

  private async entries(): Promise<Buffer[]> {
    const { streams, packed, seq } = this.state;
    const entries: Buffer[] = [];
    for (let stream = 0; packed < seq && stream < streams; stream++) {
      for (let hasMore = 1, last: Argument = `${packed}-0`, page: Buffer[]; hasMore; entries.push(...page)) {
        [page, hasMore, last] = await this.page<[Buffer[], number, Buffer]>("legacy-entries", [stream, last, seq]);
      }
    }
    return entries;
  }

  private async segments(): Promise<Stored["segments"]> {
    if (!this.state.archived) return [];
    const table = await this.field("segments");
    const segments: { id: string; bytes: Buffer }[] = [];
    for (let at = 0; at < table.length; at += ROW_BYTES) {
      const id = table.subarray(at + 4, at + ROW_BYTES);
      segments.push({ id: id.toString("hex"), bytes: await this.field(Buffer.concat([Buffer.from("s"), id])) });
    }
    return segments;
  }

  private async field(name: Argument): Promise<Buffer> {
    const slices: Buffer[] = [];
    for (;;) {
      const [slice, length] = await this.page<[Buffer, number]>("legacy-field", [name, byteCount(slices)]);
      slices.push(slice);
      if (byteCount(slices) >= length) return Buffer.concat(slices);
    }
  }

  private async page<Parts extends unknown[]>(script: ScriptName, args: readonly Argument[]): Promise<Parts> {
    const { keyspace, operation, keys } = this.thread;
    const reply = await keyspace.connection.run(operation, { script, keys: [keys.meta, ...this.keys], args });
    const [state, head, keyCount, memberCount, ...parts] = reply as [Buffer, Buffer, number, number, ...Parts];
    if (state.length === 0) throw new ThreadChanged();
    const now = stateOf({ state: String(state), head: head.toString("latin1") });
    if (now.epoch !== this.state.epoch || now.seq < this.state.seq) throw new ThreadChanged();
    if (keyCount !== (now.archived ? 2 : 1) + this.state.streams) throw torn();
    if (memberCount !== now.members) throw damaged("the index has lost or gained a record");
    return parts;
  }
}
