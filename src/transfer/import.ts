import type { z } from "zod";
import { isError, quote, RedisDeltaError } from "../errors.js";
import { parseImage } from "../format/image.js";
import type { LegacyLine } from "../legacy/index.js";
import type { Keyspace } from "../log/keyspace.js";
import { assertSound, problemOf } from "../maintenance/inspect/check.js";
import {
  checksumAfter,
  EXPORT_FORMAT,
  EXPORT_VERSION,
  firstLine,
  lastLine,
  type ThreadLine,
  threadLine,
} from "./export-format.js";
import type { ThreadImage } from "./image.js";
import { badExport, jsonLines } from "./json-lines.js";

export interface ExportedThread {
  readonly threadId: string;
  readonly image: ThreadImage;
}

type Fields = Record<string, unknown>;

/** How one version of the export has a thread. */
interface Dialect<Line extends { type: string } = ThreadLine | LegacyLine> {
  readonly line: z.ZodType<Line>;
  imageOf(lines: readonly Line[]): Promise<ThreadImage>;
}

const CURRENT: Dialect<ThreadLine> = {
  line: threadLine,
  async imageOf(lines) {
    const { updated, ttl, owner, info } = lines.find((line) => line.type === "thread")!;
    const parts = lines.flatMap((line) => (line.type === "data" ? [Buffer.from(line.data, "base64")] : []));
    return { ...parseImage(Buffer.concat(parts)), updated, ttl, owner, info };
  },
};

async function legacyDialect(): Promise<Dialect<LegacyLine>> {
  const { legacyLine, imageOfExport } = await import("../legacy/index.js");
  return {
    line: legacyLine,
    async imageOf(lines) {
      const { updated, ttl } = lines.find((line) => line.type === "thread")!;
      const { owner, info } = lines.find((line) => line.type === "label") ?? {};
      return { ...(await imageOfExport(lines)), updated, ttl, owner, info };
    },
  };
}

function parse<Line>(schema: z.ZodType<Line>, number: number, fields: Fields): Line {
  const { data: line, error } = schema.safeParse(fields);
  if (!error) return line;
  const field = quote(error.issues[0].path.join("."));
  throw badExport(number, `it is not a line that "langgraph-redis-delta export" writes: ${field} is missing or wrong.`);
}

async function dialectOf(number: number, fields: Fields): Promise<Dialect> {
  const { type, format, version } = fields;
  if (format === `${EXPORT_FORMAT}/store`) throw badExport(number, "this export holds items. Use `store import`.");
  if (type !== "export") throw badExport(number, 'an export starts with an "export" line, which is missing.');
  if (format === EXPORT_FORMAT && typeof version === "number" && version > EXPORT_VERSION) {
    const problem = `the export is of version ${version}, and this release reads up to version ${EXPORT_VERSION}`;
    throw new RedisDeltaError("FORMAT_TOO_NEW", `Line ${number}: ${problem}. Upgrade langgraph-redis-delta.`);
  }
  return parse(firstLine, number, fields).version === EXPORT_VERSION ? CURRENT : legacyDialect();
}

/** Collects the lines of one thread. */
class ThreadReader {
  private crc = 0;
  private readonly lines: (ThreadLine | LegacyLine)[] = [];

  constructor(
    private readonly threadId: string,
    private readonly firstNumber: number,
  ) {}

  add(number: number, line: ThreadLine | LegacyLine, crc: unknown): void {
    this.crc = checksumAfter(line, this.crc);
    if (crc !== this.crc) {
      const problem = "its checksum does not match: it was changed or moved, or a line before it is missing";
      throw badExport(number, `${problem}. ${this.notImported()}`);
    }
    this.lines.push(line);
  }

  async finish(dialect: Dialect, keyspace: Keyspace): Promise<ExportedThread> {
    const { threadId } = this;
    try {
      const image = await dialect.imageOf(this.lines.splice(0));
      await assertSound(keyspace.coldThread(threadId, keyspace.operation("import", threadId)), image);
      return { threadId, image };
    } catch (error) {
      if (isError(error, "SERDE_FAILED"))
        throw new RedisDeltaError(error.code, error.reason, { threadId, cause: error });
      const problem = `the thread that starts here does not read back. ${problemOf(error)}`;
      throw badExport(this.firstNumber, `${problem} ${this.notImported()}`, error);
    }
  }

  notImported(): string {
    return `Thread ${quote(this.threadId)} was not imported.`;
  }
}

/**
 * The threads of an export, or of several joined end to end. Only one is in memory at a time, and it is yielded only
 * once all of it has been read and checked.
 */
export async function* readExport(
  input: AsyncIterable<Uint8Array>,
  keyspace: Keyspace,
): AsyncGenerator<ExportedThread> {
  /** Of the export that is open. */
  let dialect: Dialect | undefined;
  let reader: ThreadReader | undefined;
  let [threads, last] = [0, 0];
  for await (const [number, fields] of jsonLines(input)) {
    last = number;
    if (!dialect) [dialect, threads] = [await dialectOf(number, fields), 0];
    else if (!reader && fields.type === "done") {
      const written = parse(lastLine, number, fields).threads;
      if (written !== threads)
        throw badExport(number, `the export was written with ${written} threads, and has ${threads}.`);
      dialect = undefined;
    } else {
      const line = parse(dialect.line, number, fields);
      if (line.type === "thread") reader ??= new ThreadReader(line.threadId, number);
      if (!reader) throw badExport(number, `expected a "thread" or "done" line, and found "${line.type}".`);
      reader.add(number, line, fields.crc);
      if (line.type !== "end") continue;
      yield await reader.finish(dialect, keyspace);
      [reader, threads] = [undefined, threads + 1];
    }
  }
  if (last === 0) throw badExport(1, "the file is empty.");
  if (reader) throw badExport(last, `the file is cut off after this line. ${reader.notImported()}`);
  if (dialect) throw badExport(last, "the file is cut off after this line, so threads may be missing.");
}
