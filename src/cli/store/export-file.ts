// An export of items is JSON Lines: an `export` line with the version, an `item` line for each item, and a `done` line with
// their count. The lines carry stored bytes, so they need no serde.
import { z } from "zod";
import { quote, RedisDeltaError } from "../../errors.js";
import { isIntact, itemName } from "../../store/item-codec.js";
import { addressOf, keyOf, namespaceOf } from "../../store/layout.js";
import type { Put, StoredItem } from "../../store/partitions.js";
import { badExport, jsonLines } from "../../transfer/json-lines.js";

const FORMAT = "langgraph-redis-delta/store";
const VERSION = 1;
const PART_BYTES = 48 * 1024;
const MS_IN_101_YEARS = 101 * 365 * 86_400_000;
const count = z.number().int().nonnegative();

const exportLine = z.discriminatedUnion("type", [
  z.object({ type: z.literal("export"), format: z.literal(FORMAT), version: z.literal(VERSION) }),
  z.object({ type: z.literal("part"), data: z.base64() }),
  z.object({
    type: z.literal("item"),
    namespace: z.array(z.string()).min(1),
    key: z.string(),
    createdUs: count,
    updatedMs: count.max(8.64e15),
    ttlMs: count.max(MS_IN_101_YEARS),
    leftMs: count.max(MS_IN_101_YEARS),
    valueBytes: count,
    data: z.base64(),
  }),
  z.object({ type: z.literal("done"), items: count }),
]);

type ExportLine = z.output<typeof exportLine>;
type ItemLine = Extract<ExportLine, { type: "item" }>;

const textOf = (line: ExportLine): string => `${JSON.stringify(line)}\n`;

export const FIRST_LINE = textOf({ type: "export", format: FORMAT, version: VERSION });
export const lastLine = (items: number): string => textOf({ type: "done", items });

/** An item's bytes are its value and then its vectors. Those that its own line cannot hold go before it, in parts. */
export function linesOf({ line, updatedMs, ttlMs, leftMs, value, vectors }: StoredItem): string {
  let [text, rest] = ["", Buffer.concat([value, vectors])];
  for (; rest.length > PART_BYTES; rest = rest.subarray(PART_BYTES)) {
    text += textOf({ type: "part", data: rest.toString("base64", 0, PART_BYTES) });
  }
  const name = { namespace: namespaceOf(line.path), key: keyOf(line) };
  const times = { createdUs: line.createdUs, updatedMs, ttlMs, leftMs };
  return text + textOf({ type: "item", ...name, ...times, valueBytes: value.length, data: rest.toString("base64") });
}

function parseLine(number: number, fields: Record<string, unknown>): ExportLine {
  if (fields.format === FORMAT && typeof fields.version === "number" && fields.version > VERSION) {
    const problem = `the export is of version ${fields.version}, and this release reads version ${VERSION}`;
    throw new RedisDeltaError("FORMAT_TOO_NEW", `Line ${number}: ${problem}. Upgrade langgraph-redis-delta.`);
  }
  if (fields.format === "langgraph-redis-delta") throw badExport(number, "this export holds threads. Use `import`.");
  const { data: line, error } = exportLine.safeParse(fields);
  if (line) return line;
  const field = quote(error.issues[0].path.join("."));
  throw badExport(number, `it is not a line that \`store export\` writes: ${field} is missing or wrong.`);
}

function putOf(number: number, line: ItemLine, bytes: Buffer): Omit<Put, "kind"> {
  const { namespace, key, createdUs, updatedMs, ttlMs, leftMs, valueBytes } = line;
  const [address, value, vectors] = [
    addressOf(namespace, key),
    bytes.subarray(0, valueBytes),
    bytes.subarray(valueBytes),
  ];
  if (!isIntact(address, value) || (vectors.length > 0 && !isIntact(address, vectors))) {
    throw badExport(number, `${itemName(address)} fails its checksum. The file was changed here.`);
  }
  return { address, createdUs, updatedMs, ttlMs, leftMs, value, vectors };
}

/** The items of one export, or of several that were joined. */
export async function* readItems(input: AsyncIterable<Uint8Array>): AsyncGenerator<Omit<Put, "kind">> {
  const parts: Buffer[] = [];
  /** How many items the export that is open has had. */
  let items: number | undefined;
  let last = 0;
  for await (const [number, fields] of jsonLines(input)) {
    const line = parseLine((last = number), fields);
    if (line.type === "export") {
      if (items !== undefined) throw badExport(number, "an export starts here, and the one before it has not ended.");
      items = 0;
    } else if (items === undefined) {
      throw badExport(number, "the first line of its export is missing.");
    } else if (line.type === "done") {
      if (line.items !== items)
        throw badExport(number, `the export should have ${line.items} items, and has ${items}.`);
      items = undefined;
    } else {
      parts.push(Buffer.from(line.data, "base64"));
      if (line.type === "part") continue;
      items++;
      yield putOf(number, line, Buffer.concat(parts.splice(0)));
    }
  }
  if (last === 0) throw new RedisDeltaError("BAD_EXPORT", "The file is empty.");
  if (items !== undefined) throw badExport(last, "the export has no last line. The file was cut off here.");
}
