// Checks each script as Redis will get it, with its includes in place. Needs luac5.1 and luacheck on PATH.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const out = mkdtempSync(join(tmpdir(), "redis-delta-lua-"));

function passes(program, ...args) {
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: "inherit" });
  if (error) console.error(`Cannot run ${program}. On Debian: apt-get install lua5.1 lua-check`);
  return status === 0;
}

// A script takes an include whole, so it may leave any of the include's top-level names unused (warning 211).
const mayBeUnused = readdirSync(join(root, "lua"), { recursive: true, encoding: "utf8" })
  .filter((file) => basename(dirname(file)) === "lib")
  .flatMap((file) => [...readFileSync(join(root, "lua", file), "utf8").matchAll(/^local (?:function )?([\w, ]+)/gm)])
  .flatMap(([, names]) => names.split(","))
  .map((name) => `211/${name.trim()}`);

const scripts = () => readdirSync(out).map((name) => join(out, name));
const passed =
  passes(process.execPath, "scripts/embed-lua.mjs", "--out", out) &&
  passes("luac5.1", "-p", ...scripts()) &&
  passes("luacheck", "--quiet", ...scripts(), "--ignore", ...mayBeUnused);
rmSync(out, { recursive: true });
process.exitCode = passed ? 0 : 1;
