import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";

const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((directory) => ["chromium", "chromium-browser"].map((name) => join(directory, name)))
  .find((file) => existsSync(file));

/** For `describe.skipIf`. Says why it skips, and throws instead when CI=true. */
export function hasChromium(): boolean {
  if (executablePath) return true;
  if (process.env.CI === "true") throw new Error("No chromium on PATH.");
  console.warn("Skipping tests. No chromium on PATH.");
  return false;
}

export const launchChromium = (): Promise<Browser> => chromium.launch({ executablePath, args: QUIET });
