// Compiles src/ twice, to dist/esm and dist/cjs: a CommonJS application given the ESM build would get messages made by
// the ESM copy of LangChain. With --out DIR it builds there instead; --no-check leaves type errors to the linter.
import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

const root = fileURLToPath(new URL("..", import.meta.url));
const tsc = join(dirname(createRequire(import.meta.url).resolve("typescript/package.json")), "bin/tsc");
const { values } = parseArgs({ options: { out: { type: "string" }, "no-check": { type: "boolean" } } });
const out = resolve(values.out ?? join(root, "dist"));

function compile(project, format) {
  const args = [tsc, "-p", project, "--outDir", join(out, format), ...(values["no-check"] ? ["--noCheck"] : [])];
  const { status } = spawnSync(process.execPath, args, { cwd: root, stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}

rmSync(out, { recursive: true, force: true });
compile("tsconfig.json", "esm");
compile("tsconfig.cjs.json", "cjs");
writeFileSync(join(out, "cjs/package.json"), '{ "type": "commonjs" }\n');

const command = join(out, "esm/cli/main.js");
if (existsSync(command)) chmodSync(command, 0o755);
