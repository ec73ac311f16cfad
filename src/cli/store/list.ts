import { keyOf, namespaceOf } from "../../store/layout.js";
import type { StoredItem } from "../../store/partitions.js";
import { bytes, plural, span, time } from "../format.js";
import { outputClosed, print, printJson, tell } from "../output.js";
import type { Session } from "../session.js";
import { labels, noItems, openItems, storedItems } from "./open-items.js";

function row(size: string, updated: string, ttl: string, item: string): string {
  return [size.padStart(10), updated.padEnd(20), ttl.padStart(5), item].join("  ");
}

function summaryOf({ line, updatedMs, ttlMs, leftMs, value, vectors }: StoredItem) {
  return {
    namespace: namespaceOf(line.path),
    key: keyOf(line),
    bytes: value.length + vectors.length,
    createdAt: new Date(Math.floor(line.createdUs / 1000)),
    updatedAt: new Date(updatedMs),
    ttlMs: ttlMs > 0 ? leftMs : null,
  };
}

export async function run(session: Session, [prefix]: [string[]], { limit }: { limit?: number }): Promise<void> {
  const items = openItems(session);
  let [count, size] = [0, 0];
  for await (const stored of storedItems(items, items.operation("list"), prefix, "both")) {
    const item = summaryOf(stored);
    if (count === 0 && !session.json) await print(row("SIZE", "LAST WRITE", "TTL", "NAMESPACE AND KEY"));
    const ttl = item.ttlMs === null ? "none" : span(item.ttlMs);
    await (session.json
      ? printJson(item)
      : print(row(bytes(item.bytes), time(item.updatedAt), ttl, labels([...item.namespace, item.key]))));
    size += item.bytes;
    if (++count === limit || outputClosed()) return;
  }
  if (count === 0) tell(noItems(session, prefix));
  else if (!session.json) tell(`${plural(count, "item")}, ${bytes(size)}.`);
}
