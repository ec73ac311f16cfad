import type { Codec } from "../codec/codec.js";
import { isError, quote, RedisDeltaError } from "../errors.js";
import type { Archive, PackedSegment } from "../format/archive.js";
import { NO_BYTES } from "../format/bytes.js";
import { problemOf } from "../maintenance/inspect/check.js";
import type { Label } from "../owners/label.js";
import { checksumAfter, type ExportLine } from "./export-format.js";
import { checkImage, type SoundImage } from "./image.js";
import { badExport, exportLines, type NumberedLine } from "./import-lines.js";

export interface ExportedThread {
  readonly threadId: string;
  readonly image: SoundImage;
}

/** Collects the lines of one thread. */
class ThreadReader {
  private crc = 0;
  private parts: Buffer[] = [];
  private directory: Buffer = NO_BYTES;
  private label: Label | undefined;
  private snapshot: PackedSegment | undefined;
  private readonly segments: Archive["segments"][number][] = [];
  private readonly lists = { names: [] as string[], streams: [] as string[] };
  private readonly members: Buffer[] = [];
  private readonly entries: Buffer[] = [];

  constructor(
    readonly head: Extract<ExportLine, { type: "thread" }>,
    readonly firstLine: number,
  ) {}

  add({ number, line, crc }: NumberedLine): void {
    this.crc = checksumAfter(line, this.crc);
    if (crc !== this.crc) {
      const problem = "its checksum does not match: it was changed or moved, or a line before it is missing";
      throw badExport(number, `${problem}. ${this.notImported()}`);
    }
    if (line.type === "label") this.label = { owner: line.owner, info: line.info };
    if ("name" in line) this.lists[`${line.type}s`].push(line.name);
    if (!("data" in line)) return;
    this.parts.push(Buffer.from(line.data, "base64"));
    if (line.type === "part") return;
    const bytes = Buffer.concat(this.parts.splice(0));
    const directory = this.directory;
    if (line.type === "segment") this.segments.push({ id: line.id, lastSeq: line.lastSeq, directory, bytes });
    else if (line.type === "snapshot") this.snapshot = { id: line.id, directory, bytes };
    else if (line.type === "directory") this.directory = bytes;
    else (line.type === "record" ? this.members : this.entries).push(bytes);
  }

  async finish(codec: Codec): Promise<ExportedThread> {
    const { type: _, threadId, version, ...state } = this.head;
    const { members, entries, segments, snapshot } = this;
    try {
      const image = { ...state, format: version, ...this.lists, members, entries, archive: { segments, snapshot } };
      return { threadId, image: await checkImage({ ...image, label: this.label }, codec) };
    } catch (error) {
      if (isError(error, "SERDE_FAILED"))
        throw new RedisDeltaError(error.code, error.reason, { threadId, cause: error });
      const problem = `the thread that starts here does not read back. ${problemOf(error)}`;
      throw badExport(this.firstLine, `${problem} ${this.notImported()}`, error);
    }
  }

  notImported(): string {
    return `Thread ${quote(this.head.threadId)} was not imported.`;
  }
}

/**
 * The threads of an export, or of several joined end to end. Only one is in memory at a time, and it is yielded only
 * once all of it has been read and checked.
 */
export async function* readExport(input: AsyncIterable<Uint8Array>, codec: Codec): AsyncGenerator<ExportedThread> {
  /** How many threads the export that is open has had. */
  let threads: number | undefined;
  let reader: ThreadReader | undefined;
  let last = 0;
  for await (const numbered of exportLines(input)) {
    const { number, line } = numbered;
    last = number;
    if (threads === undefined) {
      if (line.type !== "export") throw badExport(number, 'an export starts with an "export" line, which is missing.');
      threads = 0;
    } else if (!reader && line.type === "done") {
      if (line.threads !== threads) {
        throw badExport(number, `the export was written with ${line.threads} threads, and has ${threads}.`);
      }
      threads = undefined;
    } else {
      if (line.type === "thread") reader ??= new ThreadReader(line, number);
      if (!reader) throw badExport(number, `expected a "thread" or "done" line, and found "${line.type}".`);
      reader.add(numbered);
      if (line.type !== "end") continue;
      yield await reader.finish(codec);
      [reader, threads] = [undefined, threads + 1];
    }
  }
  if (last === 0) throw badExport(1, "the file is empty.");
  if (reader) throw badExport(last, `the file is cut off after this line. ${reader.notImported()}`);
  if (threads !== undefined) throw badExport(last, "the file is cut off after this line, so threads may be missing.");
}
