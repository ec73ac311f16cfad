// In an export of version 1 or 2, a thread's lines carry its stored bytes. Version 2 adds the line `label`.
import { z } from "zod";
import type { Image } from "../format/image.js";
import { convert } from "./convert.js";

const count = z.number().int().nonnegative();
const versioned = { format: z.literal("langgraph-redis-delta"), version: z.literal([1, 2]) };
const data = z.base64();
const id = z.string().regex(/^[0-9a-f]{16}$/);

function isJsonObject(text: string): boolean {
  try {
    return text.startsWith("{") && JSON.parse(text) !== undefined;
  } catch {
    return false;
  }
}

/** A line of a thread, from `thread` to `end`. The export's checksum covers exactly these fields. */
export const legacyLine = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("thread"),
    threadId: z.string().min(1),
    seq: count,
    packed: count,
    uncompacted: count,
    updated: count.max(8.64e15),
    ttl: count.optional(),
    ...z.object(versioned).partial().shape,
  }),
  z.object({
    type: z.literal("label"),
    owner: z.string().min(1).optional(),
    info: z.string().refine(isJsonObject).optional(),
    ...versioned,
  }),
  z.object({ type: z.literal(["name", "stream"]), name: z.string() }),
  z.object({ type: z.literal(["part", "record", "delta", "directory"]), data }),
  z.object({ type: z.literal("segment"), id, lastSeq: count, data }),
  z.object({ type: z.literal("snapshot"), id, data }),
  z.object({ type: z.literal("end") }),
]);

export type LegacyLine = z.output<typeof legacyLine>;

/** The log of the thread that has these lines. Its owner, info and times are on its lines `thread` and `label`. */
export function imageOfExport(lines: readonly LegacyLine[]): Promise<Image> {
  const names: string[] = [];
  const [members, entries, parts]: Buffer[][] = [[], [], []];
  const segments: { id: string; bytes: Buffer }[] = [];
  for (const line of lines) {
    if (line.type === "name") names.push(line.name);
    if (!("data" in line)) continue;
    // A `part` has the leading bytes of the next line that is not one.
    parts.push(Buffer.from(line.data, "base64"));
    if (line.type === "part") continue;
    const bytes = Buffer.concat(parts.splice(0));
    if (line.type === "record") members.push(bytes);
    if (line.type === "delta") entries.push(bytes);
    if (line.type === "segment") segments.push({ id: line.id, bytes });
  }
  return convert({ names, state: { seq: Infinity, members: members.length }, members, entries, segments });
}
