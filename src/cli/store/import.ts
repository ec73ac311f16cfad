import type { Put } from "../../store/partitions.js";
import { plural } from "../format.js";
import { printJson, tell } from "../output.js";
import type { Session } from "../session.js";
import { readItems } from "./export-file.js";
import { chunksOf } from "../chunks.js";
import { openItems } from "./open-items.js";

interface Flags {
  overwrite?: boolean;
  dryRun?: boolean;
}

const RUN_ITEMS = 1000;
const RUN_BYTES = 4 * 1024 * 1024;

/** The file's items, in runs that name no item twice. */
async function* runsIn(file: string, kind: Put["kind"]): AsyncGenerator<Put[]> {
  let [run, bytes] = [new Map<string, Put>(), 0];
  for await (const put of readItems(chunksOf(file))) {
    if (run.size === RUN_ITEMS || bytes > RUN_BYTES || run.has(put.address.id)) {
      yield [...run.values()];
      [run, bytes] = [new Map(), 0];
    }
    run.set(put.address.id, { ...put, kind });
    bytes += put.value.length + put.vectors.length;
  }
  yield [...run.values()];
}

export async function run(session: Session, [file]: [string], { overwrite, dryRun }: Flags): Promise<void> {
  const items = openItems(session);
  const operation = items.operation("import");
  const importRun = async (puts: Put[]): Promise<number> => {
    const addresses = puts.map(({ address }) => address);
    if (!dryRun) return items.writes.write(operation, addresses, async () => puts);
    const held = await items.partitions.read(operation, addresses, "nothing");
    return held.filter((item) => overwrite || !item).length;
  };
  let [imported, skipped] = [0, 0];
  try {
    for await (const puts of runsIn(file, overwrite ? "replace" : "add")) {
      const count = await importRun(puts);
      imported += count;
      skipped += puts.length - count;
    }
  } catch (error) {
    if (imported > 0 && !dryRun) tell(`Imported ${plural(imported, "item")} before this failure.`);
    throw error;
  }
  if (session.json) await printJson({ imported, skipped });
  const kept = skipped > 0 ? `, and skipped ${skipped} that the store has (--overwrite replaces them)` : "";
  tell(`${dryRun ? "Would import" : "Imported"} ${plural(imported, "item")}${kept}.`);
}
