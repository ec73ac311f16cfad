import { createReadStream } from "node:fs";
import { messageOf, quote } from "../errors.js";
import { usageError } from "./failure.js";

/** The bytes of a file, or of standard input for "-". */
export async function* chunksOf(file: string): AsyncGenerator<Uint8Array> {
  try {
    yield* file === "-" ? process.stdin : createReadStream(file);
  } catch (error) {
    throw usageError(`Cannot read ${quote(file)}: ${messageOf(error)}`, error);
  }
}
