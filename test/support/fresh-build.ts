import { execFile } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { copyFile, mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
// Under node_modules, so that a build finds the package's dependencies.
const BUILDS = join(ROOT, "node_modules/.cache/langgraph-redis-delta");

function sourceDigest(): string {
  const sources = readdirSync(join(ROOT, "src"), { recursive: true, encoding: "utf8" }).map((file) => `src/${file}`);
  const hash = createHash("sha256");
  for (const file of [
    "package.json",
    "tsconfig.json",
    "tsconfig.cjs.json",
    "scripts/build.mjs",
    ...sources.toSorted(),
  ]) {
    if (statSync(join(ROOT, file)).isFile()) hash.update(`${file}\0`).update(readFileSync(join(ROOT, file)));
  }
  return hash.digest("hex").slice(0, 16);
}

async function buildInto(root: string): Promise<void> {
  const staging = `${root}.${randomUUID()}`;
  try {
    await mkdir(staging, { recursive: true });
    await copyFile(join(ROOT, "package.json"), join(staging, "package.json"));
    const args = ["scripts/build.mjs", "--no-check", "--out", join(staging, "dist")];
    await promisify(execFile)(process.execPath, args, { cwd: ROOT });
    await rename(staging, root);
  } catch (error) {
    const anotherTestWon = existsSync(root);
    if (!anotherTestWon) throw error;
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

/**
 * The package as built from the sources of this moment: its directory, its command and its two ESM entry points. A build
 * is named by its sources' digest and appears by one rename, so any number of tests can ask at once and share it.
 */
export async function freshBuild(): Promise<{ root: string; bin: string; index: string; worker: string }> {
  const root = join(BUILDS, sourceDigest());
  if (!existsSync(root)) await buildInto(root);
  const esm = (file: string) => join(root, "dist/esm", file);
  return { root, bin: esm("cli/main.js"), index: esm("index.js"), worker: esm("worker/index.js") };
}
