import { createHash } from "node:crypto";

/** Braces would break the hash tag, and lone surrogates would not survive UTF-8. */
const UNSAFE = /[%{}\p{Cc}\p{Cs}]/gu;

export function escape(text: string): string {
  return text.replace(UNSAFE, (char) => `%${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function unescape(text: string): string {
  return text.replace(/%([0-9a-f]{4})/g, (_, code: string) => String.fromCharCode(parseInt(code, 16)));
}

/** The keys of one thread. They share a hash tag, so they live in one Cluster slot. */
export class ThreadKeys {
  /** What the names of all the thread's keys start with. */
  readonly stem: string;
  readonly meta: string;
  readonly lock: string;
  readonly runs: string;
  /** The `KEYS` that lua/lib/thread.lua names. */
  readonly all: readonly string[];
  /** The first three of them, which hold the log. Each key that a script declares costs Redis some time. */
  readonly own: readonly string[];

  constructor(prefix: string, threadId: string) {
    this.stem = `${prefix}:{${escape(threadId)}}:`;
    this.meta = `${this.stem}meta`;
    this.lock = `${this.stem}lock`;
    this.runs = `${this.stem}runs`;
    this.own = [this.meta, `${this.stem}log`, `${this.stem}blocks`];
    this.all = [...this.own, this.lock, this.runs];
  }

  /** What the thread's recent runs have streamed. */
  get events(): string {
    return `${this.stem}events`;
  }

  /** Holds the pages that are too many for one request, until a script moves them into place. */
  get stage(): string {
    return `${this.stem}stage`;
  }

  /** Never exists. See lua/lib/rehearse.lua. */
  get nothing(): string {
    return `${this.stem}nothing`;
  }

  /** The migration status. It is set once the thread has been migrated in, and outlives the thread. */
  get moved(): string {
    return `${this.stem}moved`;
  }

  /** The keys besides `meta` that a thread of format 1 or 2 has, if it has this many streams. */
  legacy(streams: number): string[] {
    const names = ["index", "archive", ...Array.from({ length: streams }, (_, n) => `stream:${n}`)];
    return names.map((name) => this.stem + name);
  }
}

/** The thread that a key holds data of. */
export function threadIdOf(prefix: string, key: string): string | undefined {
  const match = /^:\{([^{}]+)\}:(?:meta|log|blocks|index|archive|stream:\d+)$/.exec(key.slice(prefix.length));
  return match && key.startsWith(prefix) ? unescape(match[1]) : undefined;
}

/** Stored data packs any text of this shape, while UUID libraries refuse unknown versions and accept capitals. */
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
/** No escaped text starts with it. */
const PACKED_UUID = "%u";

const bytesOfUuid = (uuid: string): Buffer => Buffer.from(uuid.replaceAll("-", ""), "hex");
export const uuidOf = (bytes: Buffer): string =>
  bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");

/** An owner as `meta` holds it. Every thread repeats it, so a UUID is packed. */
export function packOwner(owner: string): string {
  return UUID.test(owner) ? PACKED_UUID + bytesOfUuid(owner).toString("base64url") : escape(owner);
}

export function unpackOwner(stored: string): string {
  if (!stored.startsWith(PACKED_UUID)) return unescape(stored);
  return uuidOf(Buffer.from(stored.slice(PACKED_UUID.length), "base64url"));
}

/** A thread's id in an owner's index. A UUID is a zero byte and its 16 bytes, and an escaped id has no zero byte. */
export function memberOf(threadId: string): Buffer {
  return UUID.test(threadId) ? Buffer.concat([Buffer.of(0), bytesOfUuid(threadId)]) : Buffer.from(escape(threadId));
}

export function idOfMember(member: Buffer): string {
  return member[0] === 0 ? uuidOf(member.subarray(1)) : unescape(String(member));
}

/** What stands for an owner in keys: 90 bits of a hash, so that no key's name says who an erased owner was. */
export function ownerTag(owner: string): string {
  return createHash("sha256").update(escape(owner)).digest("base64url").slice(0, 15);
}

/** What the names of all owners' keys start with. */
export function ownerStem(prefix: string): string {
  return `${prefix}:o:{`;
}

export function ownerKeys(prefix: string, tag: string): { index: string; erasure: string } {
  const index = `${ownerStem(prefix)}${tag}}`;
  return { index, erasure: `${index}:erased` };
}

/** The tag of the owner whose index a key is. */
export function ownerTagOf(prefix: string, key: string): string | undefined {
  const stem = ownerStem(prefix);
  return key.startsWith(stem) ? /^([\w-]{15})\}$/.exec(key.slice(stem.length))?.[1] : undefined;
}

/** What shows which offloaded objects are this deployment's, once their threads have expired. */
export function ledgerKey(prefix: string): string {
  return `${prefix}:objects`;
}
