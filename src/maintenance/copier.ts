import { Catalog } from "../delta/catalog.js";
import { nextDelta } from "../delta/chain.js";
import { Blob, Branch, Kind, type Node, same } from "../delta/node.js";
import { isError } from "../errors.js";
import { type Cell, linksOf, type StoredRecord, WHOLE_LINK } from "../format/records.js";
import type { LogBuilder } from "../log/builder.js";
import { encodeDelta } from "../log/encode-delta.js";
import type { Stored } from "../log/evaluate.js";
import { isWholeLink, locationOf, Plan } from "../log/plan.js";
import type { Reader } from "../log/reader.js";

/** Copies records from one log to a new one, each with what it links to. */
export type Copier = (reader: Reader, record: StoredRecord) => Promise<void>;

class NotRepeatable extends Error {}

const CACHE_BYTES = 64 * 1024 * 1024;

function relinked(record: StoredRecord, numberOf: (link: number) => number): StoredRecord {
  return {
    ...record,
    cells: record.cells.map((cell: Cell) => ({ ...cell, links: cell.links.map(numberOf) })),
  } as StoredRecord;
}

/** Copies every delta that a record builds on as it is, and so needs no serde. */
export function chainCopier(builder: LogBuilder): Copier {
  const copies = new Map<number, number>();
  return async (reader, record) => {
    const chain = new Set(linksOf(record.cells).filter((link) => !copies.has(link)));
    for (const number of chain) {
      if (!reader.delta(number)) await reader.fetchAhead([reader.blockOf(number)!]);
      for (const link of reader.delta(number)!.links) if (!copies.has(link)) chain.add(link);
    }
    for (const number of [...chain].toSorted((a, b) => a - b)) {
      const { links, piece } = reader.delta(number)!;
      copies.set(
        number,
        builder.addDelta(
          links.map((link) => copies.get(link)!),
          piece,
        ),
      );
      await builder.cut();
    }
    builder.addRecord(relinked(record, (link) => copies.get(link)!));
    await builder.cut();
  };
}

/** As `same`, for a serde that encrypts, and so never gives the same bytes twice. */
function alike(a: Node, b: Node): boolean {
  if (a instanceof Blob && b instanceof Blob && a.kind === Kind.Custom) return b.kind === Kind.Custom;
  if (a === b || !(a instanceof Branch) || !(b instanceof Branch)) return same(a, b);
  return (
    a.kind === b.kind && a.length === b.length && a.items.slice(0, a.length).every((item, i) => alike(item, b.items[i]))
  );
}

/** Stores each value anew, against those copied before it, so that nothing is left of the deltas that led to it. */
export function valueCopier(builder: LogBuilder): Copier {
  const catalog = new Catalog<Stored>();
  const copies = new Map<number, Stored>();
  return async (reader, record) => {
    const { codec } = reader.thread.keyspace;
    const plan = new Plan(builder, catalog, codec);
    const lacking = [...new Set(linksOf(record.cells))].filter((link) => !copies.has(link));
    const olds = new Map((await reader.stored(lacking)).map((stored) => [stored.number, stored]));
    for (const { channel, links, piece } of record.cells) {
      for (const link of links) {
        const old = copies.has(link) ? undefined : olds.get(link);
        if (!old) continue;
        // What was written in the clear stays readable without the serde, and what was sealed stays sealed.
        const delta = nextDelta(old.value, catalog, locationOf(record, channel, old.sealed));
        const encoded = await encodeDelta(codec, old.value, delta, old.sealed);
        const copy = isWholeLink(encoded) ? encoded.sources[0] : plan.addDelta(old.value, encoded);
        if (old.sealed && !alike(copy.value, old.value)) throw new NotRepeatable();
        copies.set(link, copy);
      }
      for (const link of links) catalog.touch(copies.get(link)!);
      if (record.kind === "checkpoint" && piece === WHOLE_LINK)
        catalog.setLatest(record.namespace, channel, copies.get(links[0])!);
    }
    builder.addRecord(relinked(record, (link) => copies.get(link)!.number));
    await builder.cut();
    reader.thread.cache.shrinkTo(CACHE_BYTES);
  };
}

/** Why values could not be read or stored again, when maintenance can go on without that; other errors are thrown. */
export function whyUnreadable(error: unknown): string {
  if (isError(error, "SERDE_REQUIRED")) return "The thread uses a custom serde, which was not given";
  if (isError(error, "SERDE_FAILED")) return `The serde given cannot read or rewrite the thread (${error.reason})`;
  if (error instanceof NotRepeatable) return "The serde changes some values each time they go through it";
  throw error;
}
