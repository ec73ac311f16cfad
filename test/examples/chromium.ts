import { type Browser, chromium } from "playwright-core";
import { onPath } from "../support/servers/server-binaries.js";

const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

const [executablePath] = ["chromium", "chromium-browser"].flatMap(onPath);

/** For `describe.skipIf`. Says why it skips, and throws instead when CI=true. */
export function hasChromium(): boolean {
  if (executablePath) return true;
  if (process.env.CI === "true") throw new Error("No chromium on PATH.");
  console.warn("Skipping tests. No chromium on PATH.");
  return false;
}

export const launchChromium = (): Promise<Browser> => chromium.launch({ executablePath, args: QUIET });
