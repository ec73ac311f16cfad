// The lines of an export. Each thread is a line `thread`, the bytes of its image on lines `data`, and a line `end`.
// src/legacy has the lines of a thread in versions 1 and 2.
import { crc32 } from "node:zlib";
import { z } from "zod";

export const EXPORT_FORMAT = "langgraph-redis-delta";
export const EXPORT_VERSION = 3;

/** The most bytes that one line carries: 64 KiB in base64. */
export const PART_BYTES = 48 * 1024;

const count = z.number().int().nonnegative();

export const firstLine = z.object({
  type: z.literal("export"),
  format: z.literal(EXPORT_FORMAT),
  version: z.number().int().min(1).max(EXPORT_VERSION),
});

export const lastLine = z.object({ type: z.literal("done"), threads: count });

export const threadLine = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("thread"),
    threadId: z.string().min(1),
    updated: count.max(8.64e15).optional(),
    ttl: count.optional(),
    owner: z.string().min(1).optional(),
    info: z.string().min(1).optional(),
  }),
  z.object({ type: z.literal("data"), data: z.base64() }),
  z.object({ type: z.literal("end") }),
]);

export type ThreadLine = z.output<typeof threadLine>;

/**
 * The checksum of a thread's lines up to `line`, given that of those before it. It covers values in the order of their
 * keys, so a tool that only rewrites the JSON does not break it.
 */
export function checksumAfter(line: object, before: number): number {
  return crc32(JSON.stringify(line, Object.keys(line).toSorted()), before);
}
