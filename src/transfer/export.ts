import { imageBytes, withLife } from "../format/image.js";
import { checksumAfter, EXPORT_FORMAT, EXPORT_VERSION, PART_BYTES, type ThreadLine } from "./export-format.js";
import type { ThreadImage } from "./image.js";

/** ASCII only, so that no editor, shell or terminal has anything to reinterpret. */
function textOf(line: object): string {
  const escape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `${JSON.stringify(line).replace(/[^ -~]/g, escape)}\n`;
}

function* linesOf(threadId: string, image: ThreadImage): Generator<ThreadLine> {
  const { updated, ttl, owner, info } = image;
  yield { type: "thread", threadId, updated, ttl, owner, info };
  // An import gives the log a new life, so equal threads may as well have equal exports.
  const bytes = Buffer.concat(imageBytes(withLife(image, "0", "0")));
  for (let at = 0; at < bytes.length; at += PART_BYTES) {
    yield { type: "data", data: bytes.toString("base64", at, at + PART_BYTES) };
  }
  yield { type: "end" };
}

/** Writes an export, a thread at a time. Nothing is written before the first thread, or `close`. */
export class ExportWriter {
  threads = 0;
  private text = textOf({ type: "export", format: EXPORT_FORMAT, version: EXPORT_VERSION });

  constructor(private readonly write: (text: string) => Promise<void>) {}

  async add(threadId: string, image: ThreadImage): Promise<void> {
    let crc = 0;
    for (const line of linesOf(threadId, image)) {
      crc = checksumAfter(line, crc);
      this.text += textOf({ ...line, crc });
      if (this.text.length >= PART_BYTES || line.type === "end") await this.flush();
    }
    this.threads++;
  }

  /** Without its last line, an export counts as cut off. */
  close(): Promise<void> {
    this.text += textOf({ type: "done", threads: this.threads });
    return this.flush();
  }

  private flush(): Promise<void> {
    const { text } = this;
    this.text = "";
    return this.write(text);
  }
}
