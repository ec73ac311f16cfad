import { createHash } from "node:crypto";

// An object's id is `<folder>.<ms>.<token>`, and its name `<folder>/<shard>/<ms>.<token>.<thread>`. Names hold only
// characters that mean nothing to a path, a URL or a shell, and no capitals, which some file systems do not tell apart.

const ID = /^([0-9a-f]{12})\.(\d{1,16})\.([0-9a-f]{16})$/;
const NAME = /^([0-9a-f]{12})\/[0-9a-f]{2}\/(\d{1,16}\.[0-9a-f]{16})\.(?:t-([a-z0-9_-]+)|h-[0-9a-f]{32})$/;
/** File systems allow 255 bytes for the last part of a name. */
const MAX_SPELLED = 180;

/** UTF-16 keeps texts apart that differ only in lone surrogates. */
function digest(text: string, digits: number): string {
  return createHash("sha256").update(text, "utf16le").digest("hex").slice(0, digits);
}

/** The folder of a keyspace's objects. `scope` names its database. */
export function folderOf(scope: string, prefix: string): string {
  return digest(`${scope}${prefix}`, 12);
}

/** Nothing when `object` is not an object's id. */
export function objectName(threadId: string, object: string): string | undefined {
  const [, folder, time, token] = ID.exec(object) ?? [];
  if (!token) return undefined;
  const spelled = threadId.replace(/[^a-z0-9-]/g, (char) => `_${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const thread = spelled.length <= MAX_SPELLED ? `t-${spelled}` : `h-${digest(threadId, 32)}`;
  return `${folder}/${token.slice(0, 2)}/${time}.${token}.${thread}`;
}

/** Which run of which server named an object, and when by its clock. `object` is an object's id. */
export function originOf(object: string): { origin: string; time: number } {
  return { origin: object.slice(-8), time: Number(object.split(".")[1]) };
}

export interface NamedObject {
  readonly object: string;
  /** Absent when it is too long for a name, and only the object itself has it. */
  readonly threadId: string | undefined;
}

/** Nothing for a name that is not one of ours. */
export function parseObjectName(name: string): NamedObject | undefined {
  const match = NAME.exec(name);
  if (!match) return undefined;
  const spelled = match[3] as string | undefined;
  const threadId = spelled?.replace(/_([0-9a-f]{4})/g, (_, code: string) => String.fromCharCode(parseInt(code, 16)));
  return { object: `${match[1]}.${match[2]}`, threadId };
}
