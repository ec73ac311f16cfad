import { progress } from "./progress.js";
import { escape } from "../escape.js";
import { escapeLines, withoutPasswords } from "./text.js";

let readerLeft = false;

/** Whether standard output was a pipe whose reader has seen enough. Work that only prints can stop; other work goes on. */
export function outputClosed(): boolean {
  return readerLeft;
}

/** Resolves once standard output has taken `text`. */
export async function write(text: string): Promise<void> {
  if (readerLeft) return;
  if (process.stdout.isTTY) progress.hide();
  const error = await new Promise<NodeJS.ErrnoException | null | undefined>((done) => process.stdout.write(text, done));
  readerLeft = error?.code === "EPIPE";
  if (error && !readerLeft) throw error;
}

/** Prints each as one line, whatever it holds. */
export function print(lines: string | readonly string[]): Promise<void> {
  const texts = [lines].flat().map((line) => `${escape(line)}\n`);
  return write(texts.join(""));
}

/** Prints one line of JSON. */
export function printJson(value: unknown): Promise<void> {
  return print(JSON.stringify(value));
}

/** Prints to standard error, which is for everything but results. */
export function tell(text: string): void {
  progress.hide();
  process.stderr.write(`${escapeLines(withoutPasswords(text))}\n`);
}
