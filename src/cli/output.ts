import { escape, escapeLines, withoutPasswords } from "./text.js";

/** Resolves once standard output has taken `text`, and rejects with EPIPE if its reader has gone. */
export function write(text: string): Promise<void> {
  return new Promise((resolve, reject) => process.stdout.write(text, (error) => (error ? reject(error) : resolve())));
}

/** Prints each as one line, whatever it holds. */
export function print(...lines: string[]): Promise<void> {
  return write(lines.map((line) => `${escape(line)}\n`).join(""));
}

/** Prints one line of JSON. */
export function printJson(value: unknown): Promise<void> {
  return print(JSON.stringify(value));
}

/** Prints to standard error, which is for everything but results. */
export function tell(text: string): void {
  process.stderr.write(`${escapeLines(withoutPasswords(text))}\n`);
}
