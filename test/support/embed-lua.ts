import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

/** Vitest's global setup: tests always run the scripts that are in lua/ now. */
export function setup(): void {
  execFileSync(process.execPath, [fileURLToPath(new URL("../../scripts/embed-lua.mjs", import.meta.url))]);
}
