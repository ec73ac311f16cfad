import { mkdir, open, readdir, readFile, stat, unlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { OwnStore } from "./object-store.js";

function unlessMissing(error: unknown): undefined {
  if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
  return undefined;
}

/** A new file outlasts a power cut only once its directory is on the disk too. Windows cannot be asked for that. */
async function syncDirectory(path: string): Promise<void> {
  if (process.platform === "win32") return;
  const directory = await open(path, "r");
  try {
    await directory.sync();
  } catch (error) {
    // Some network file systems have no such step.
    if (!["EINVAL", "ENOTSUP"].includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
  } finally {
    await directory.close();
  }
}

/** Makes a directory that only this account can enter, and that outlasts a power cut. */
async function makeDirectory(path: string): Promise<void> {
  const created = await mkdir(path, { recursive: true, mode: 0o700 });
  for (let made = path; made.length >= (created?.length ?? Infinity); made = dirname(made)) {
    await syncDirectory(dirname(made));
  }
}

/** Objects as files under a directory. Nothing reads one before it is complete, so each is written in place. */
export class FileStore implements OwnStore {
  constructor(private readonly root: string) {}

  /** A volume that is away leaves an empty directory or none, in which files would land on the local disk. */
  async assertMounted(path: string): Promise<void> {
    const directory = join(this.root, path);
    if (await stat(directory).catch(unlessMissing)) return;
    throw new Error(`Mount its volume or, if that is lost for good, create ${directory}`);
  }

  async put(name: string, bytes: Uint8Array): Promise<void> {
    const path = join(this.root, name);
    await makeDirectory(dirname(path));
    const file = await open(path, "w", 0o600);
    try {
      await file.writeFile(bytes);
      await file.sync();
    } finally {
      await file.close();
    }
    await syncDirectory(dirname(path));
  }

  get(name: string): Promise<Uint8Array | undefined> {
    return readFile(join(this.root, name)).catch(unlessMissing);
  }

  async delete(name: string): Promise<void> {
    await this.assertMounted(name.split("/")[0]);
    await unlink(join(this.root, name)).catch(unlessMissing);
  }

  async *list(prefix: string): AsyncGenerator<string> {
    const entries = await readdir(join(this.root, prefix), { withFileTypes: true }).catch(unlessMissing);
    for (const entry of entries ?? []) {
      if (entry.isDirectory()) yield* this.list(`${prefix}${entry.name}/`);
      else yield `${prefix}${entry.name}`;
    }
  }
}
