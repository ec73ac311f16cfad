import { execFile, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

/** The servers that the package is tested on, the default first. */
export const FLAVORS = {
  "redis-8": { program: "redis-server", version: /^Redis server v=8\./, conda: "redis-server=8", image: "redis:8" },
  valkey: { program: "valkey-server", version: /server v=/i, conda: "valkey-server", image: "valkey/valkey:9" },
  "redis-6.2": {
    program: "redis-server",
    version: /^Redis server v=6\.2\./,
    conda: "redis-server=6.2",
    image: "redis:6.2",
  },
};
export type Flavor = keyof typeof FLAVORS;
export const DEFAULT_FLAVOR: Flavor = "redis-8";

const ANY_SUPPORTED_VERSION = /server v=(6\.2|[7-9]|\d\d)\./i;
export const SERVERS = fileURLToPath(new URL("../../../.servers", import.meta.url));

export function onPath(program: string): string[] {
  const directories = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return directories.map((directory) => join(directory, program)).filter((file) => existsSync(file));
}

function reportsVersion(binary: string, version: RegExp): boolean {
  return version.test(spawnSync(binary, ["--version"], { encoding: "utf8" }).stdout ?? "");
}

/** A server on PATH, else one already in .servers/. Without a flavor, any supported server will do. Installs nothing. */
export function findServerBinary(flavor?: Flavor): string | undefined {
  const flavors = flavor ? [flavor] : (Object.keys(FLAVORS) as Flavor[]);
  const version = flavor ? FLAVORS[flavor].version : ANY_SUPPORTED_VERSION;
  return [
    ...flavors.flatMap((name) => onPath(FLAVORS[name].program)),
    ...flavors.map((name) => join(SERVERS, name, "bin", FLAVORS[name].program)),
  ].find((binary) => reportsVersion(binary, version));
}

/** Installs a server from conda-forge into .servers/ and returns its binary, or undefined without micromamba or conda. */
export function installServer(flavor: Flavor): Promise<string | undefined> {
  return installFromConda(flavor, FLAVORS[flavor]);
}

export async function installFromConda(flavor: string, { conda, program }: { conda: string; program: string }) {
  const installer = ["micromamba", "mamba", "conda"].flatMap(onPath)[0];
  if (!installer) return undefined;
  const binary = join(SERVERS, flavor, "bin", program);
  // Parallel test files may all get here. Each installs aside and the first rename wins, so none sees half an install.
  const staging = join(SERVERS, `${flavor}.${randomUUID()}`);
  console.error(`Installing ${conda} from conda-forge into .servers/${flavor} ...`);
  try {
    await promisify(execFile)(installer, [
      "create",
      "-qy",
      "-p",
      staging,
      "--override-channels",
      "-c",
      "conda-forge",
      conda,
    ]);
    await rename(staging, join(SERVERS, flavor));
  } catch (error) {
    if (!existsSync(binary)) throw error;
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
  return binary;
}
