// Version 2: the id is `<folder>.<life>.<time>.<maker>`, and the name `<folder>-2/<shard>/<life>.<time>.<maker>.<thread>`.
//            The shard comes from the thread's id, so one short listing finds all of a thread's objects.
// Version 1: the id is `<folder>.<time>.<token>`, and the name `<folder>/<shard>/<time>.<token>.<thread>`.
//            The shard comes from the token.
// Names hold only characters that mean nothing to a path, a URL or a shell, and no capitals, which some file systems do
// not tell apart.
import { createHash, randomBytes } from "node:crypto";

/** What an object's id says. */
export interface ObjectId {
  readonly id: string;
  /** Of the keyspace that it was offloaded from. */
  readonly folder: string;
  /** Of its thread. Version 1 has it only inside the object. */
  readonly life: string | undefined;
  /** When it was named, in ms by its maker's clock. */
  readonly time: number;
  /** Stands for the saver that named it. In version 1, each object has its own. */
  readonly maker: string;
}

const ID = /^([0-9a-f]{12})\.([\w-]{8})\.([0-9a-z]{1,10})\.([0-9a-f]{12})$/;
const OLD_ID = /^([0-9a-f]{12})\.(\d{1,16})\.([0-9a-f]{16})$/;
const NAME = /^([0-9a-f]{12})(?:-2\/[0-9a-f]{3}\/([0-9a-f]{12})\.|\/[0-9a-f]{2}\/)(\w+\.\w+)\.([th]-[a-z0-9_-]+)$/;
/** File systems allow 255 bytes for the last part of a name. */
const MAX_SPELLED = 180;
export const LONGEST_OFFLOAD_MS = 60 * 60_000;

/** UTF-16 keeps texts apart that differ only in lone surrogates. */
function digest(text: string, digits: number): string {
  return createHash("sha256").update(text, "utf16le").digest("hex").slice(0, digits);
}

/** `scope` names the keyspace's database. */
export function folderOf(scope: string, prefix: string): string {
  return digest(`${scope}${prefix}`, 12);
}

/** Nothing for a damaged id. */
export function parseId(id: string): ObjectId | undefined {
  const [match, old] = [ID.exec(id), OLD_ID.exec(id)];
  if (match) return { id, folder: match[1], life: match[2], time: parseInt(match[3], 36), maker: match[4] };
  return old ? { id, folder: old[1], life: undefined, time: Number(old[2]), maker: old[3] } : undefined;
}

/** A damaged id names nothing, and must not keep its thread from being deleted. */
export const parseIds = (ids: Iterable<string>): ObjectId[] => [...ids].flatMap((id) => parseId(id) ?? []);

/** Whether the offload that named it may still be running. */
export const mayBeOnItsWay = ({ time }: ObjectId): boolean => Date.now() - time < LONGEST_OFFLOAD_MS;

/** Names the objects of one saver, each at a later time than the one before. */
export class Maker {
  private readonly token = randomBytes(6).toString("hex");
  private time = 0;

  next(folder: string, life: string): ObjectId {
    const [time, maker] = [(this.time = Math.max(Date.now(), this.time + 1)), this.token];
    return { id: `${folder}.${life}.${time.toString(36)}.${maker}`, folder, life, time, maker };
  }
}

/** How a name ends. */
export function threadPart(threadId: string): string {
  const spelled = threadId.replace(/[^a-z0-9-]/g, (char) => `_${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return spelled.length <= MAX_SPELLED ? `t-${spelled}` : `h-${digest(threadId, 32)}`;
}

/** Nothing when the id is too long for a name, and only the object itself has it. */
export function threadIdIn(part: string): string | undefined {
  if (!part.startsWith("t-")) return undefined;
  return part.slice(2).replace(/_([0-9a-f]{4})/g, (_, code: string) => String.fromCharCode(parseInt(code, 16)));
}

/** What the names of a folder's objects start with, in each version. */
export const pathOf = (folder: string): string => `${folder}-2/`;
export const oldPathOf = (folder: string): string => `${folder}/`;

export function shardOf(folder: string, threadId: string): string {
  return `${pathOf(folder)}${digest(threadId, 3)}/`;
}

export function objectName(threadId: string, { folder, life, time, maker }: ObjectId): string {
  const end = `${maker}.${threadPart(threadId)}`;
  if (life === undefined) return `${oldPathOf(folder)}${maker.slice(0, 2)}/${time}.${end}`;
  return `${shardOf(folder, threadId)}${Buffer.from(life, "base64url").toString("hex")}.${time.toString(36)}.${end}`;
}

/** Nothing for a name that is not one of ours. */
export function parseName(name: string): { object: ObjectId; part: string } | undefined {
  const [, folder, hex, rest, part] = NAME.exec(name) ?? [];
  const life = hex ? `${Buffer.from(hex, "hex").toString("base64url")}.` : "";
  const object = parseId(`${folder}.${life}${rest}`);
  return object && { object, part };
}
