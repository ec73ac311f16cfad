import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { quote, RedisDeltaError } from "../errors.js";

/** Far above any line that an export has. It keeps a file of another kind from filling the memory. */
const MAX_LINE_BYTES = 4 * 1024 * 1024;
const [LF, CR] = [0x0a, 0x0d];
const EXPECTED =
  "An export is uncompressed UTF-8 text, with one JSON object a line. " +
  "Pipe a compressed file in through gunzip or the like, and UTF-16 through iconv -f UTF-16 -t UTF-8.";

class LongLine extends Error {}

export function badExport(number: number, problem: string, cause?: unknown): RedisDeltaError {
  return new RedisDeltaError("BAD_EXPORT", `Line ${number}: ${problem}`, { cause });
}

async function* withShortLines(input: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let length = 0;
  for await (const chunk of input) {
    length = chunk.includes(LF) || chunk.includes(CR) ? 0 : length + chunk.length;
    if (length > MAX_LINE_BYTES) throw new LongLine();
    yield chunk;
  }
}

function fieldsOf(number: number, text: string): Record<string, unknown> {
  try {
    return { ...(JSON.parse(text) as object) };
  } catch (cause) {
    const problem = text.startsWith('{"')
      ? "it is not complete JSON. The file was cut off or changed here."
      : `${quote(text.slice(0, 30))} is not JSON. ${EXPECTED}`;
    throw badExport(number, problem, cause);
  }
}

/** The number and the fields of each line that is not blank. Trimming also drops a byte order mark. */
export async function* jsonLines(input: AsyncIterable<Uint8Array>): AsyncGenerator<[number, Record<string, unknown>]> {
  const stream = Readable.from(withShortLines(input));
  let number = 0;
  try {
    for await (const line of createInterface({ input: stream, crlfDelay: Infinity })) {
      number++;
      if (line.trim() !== "") yield [number, fieldsOf(number, line.trim())];
    }
  } catch (error) {
    throw error instanceof LongLine ? badExport(number + 1, `it is over 4 MiB long. ${EXPECTED}`) : error;
  } finally {
    stream.destroy();
  }
}
