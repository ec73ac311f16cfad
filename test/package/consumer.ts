import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Runs a program as a user's shell would: without the settings that `npm test` and git hooks export. */
export async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(npm_|GIT_|NODE_PATH$)/.test(name));
  // In the environment, so that it also reaches the install that npm runs inside a git dependency.
  const env = { ...Object.fromEntries(inherited), npm_config_prefer_offline: "true" };
  try {
    const { stdout } = await promisify(execFile)(program, args, { cwd, env });
    return stdout;
  } catch (error) {
    throw new Error(`${(error as Error).message}\n${(error as { stdout?: string }).stdout}`, { cause: error });
  }
}

/** What a clone would hold if the working tree were committed now: no dist/, no generated file, no node_modules. */
export async function copyCheckout(to: string): Promise<void> {
  const files = await run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of files.split("\0")) {
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(to, file));
  }
}

/** A new application that installs the package from `source`, with the peers at the versions tested here. */
export async function installApp(directory: string, source: string): Promise<void> {
  const manifest = (name: string) => JSON.parse(readFileSync(join(ROOT, name, "package.json"), "utf8"));
  const peers = Object.keys(manifest(".").peerDependencies).map(
    (name) => `${name}@${manifest(`node_modules/${name}`).version}`,
  );
  mkdirSync(directory);
  cpSync(join(ROOT, "test/package/app"), directory, { recursive: true });
  writeFileSync(join(directory, "package.json"), '{ "private": true }');
  await run(directory, "npm", "install", "--no-audit", "--no-fund", source, ...peers);
}
