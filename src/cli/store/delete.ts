import { plural } from "../format.js";
import { print, printJson } from "../output.js";
import type { Session } from "../session.js";
import { labels, noItems, notFound, openItems } from "./open-items.js";

export async function run(session: Session, [prefix]: [string[]], { dryRun }: { dryRun?: boolean }): Promise<void> {
  const items = openItems(session);
  const operation = items.operation("deleteNamespace");
  let count = 0;
  if (dryRun) for await (const lines of items.listings.walk(operation, prefix)) count += lines.length;
  else count = await items.erase(operation, prefix);
  if (count === 0) throw notFound(noItems(session, prefix));
  if (session.json) return printJson({ namespace: prefix, items: count, deleted: !dryRun });
  await print(`${labels(prefix)}: ${dryRun ? "would delete" : "deleted"} ${plural(count, "item")}`);
}
