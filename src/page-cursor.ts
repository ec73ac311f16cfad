import { z } from "zod";
import { RedisDeltaError } from "./errors.js";

const position = z.tuple([z.number(), z.string()]);

/** The cursor that follows a thread in an index, where it has `score`. */
export function cursorOf(score: number, threadId: string): string {
  return Buffer.from(JSON.stringify([score, threadId])).toString("base64url");
}

/** `method` is the one that should have given the cursor out. */
export function parseCursor(cursor: string, method: string): [score: number, threadId: string] {
  try {
    return position.parse(JSON.parse(Buffer.from(cursor, "base64url").toString()));
  } catch (cause) {
    const problem = `The cursor is not one that ${method} returned. Leave it out for the first page.`;
    throw new RedisDeltaError("INVALID_ARGUMENT", problem, { cause });
  }
}
