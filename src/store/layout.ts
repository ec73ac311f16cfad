// The store's keys and what they hold. This is a stored format: a change needs a new number and a frozen fixture.
//
// Items lie in 32 partitions, each in one Cluster slot. Since those are fixed, there is no directory of namespaces to keep
// in step with them, and a put into a new namespace is one script. A partition's keys begin `<prefix>:store:{<tag>}:`.
//
// `item:<path>!<key>` is a hash, which expires with its item:
//   line            its line in the listing
//   updated         the time of its last put in ms, by the writer's clock
//   ttl, deadline   its TTL, and when that ends by Redis's clock, in ms; missing if it does not expire
//   value, vectors  as item-codec.ts writes them
//
// `listing` is a sorted set whose members all have score 0, and so sort by their text. If all its items expire, it expires
// with the last. A prefix is one range of lines, and namespaces are read off the lines, so none outlives its items.
//   h<format> <stamp> <count>         the header. Each change gives it a new stamp. It counts the items that do not expire.
//   i<path>!<created><key>!<version>  an item's line, with 16 digits of microseconds. The version is 11 random characters
//                                     that each put changes, and then `-` if the item expires or `+` if not.
//   w<period><writer> <number>        the last write that one store made here, within a period of ten minutes
//   x<deadline><line>                 when a line is due to be removed, in 14 digits
//
// `witness` is a string that tells an evicted listing from one that has expired. It has no TTL, so no `volatile-*` policy
// evicts it. It holds `lasting`, or the listing's deadline, or `lost <stamp>` from a loss until its repair. Format 1 differs
// only in that its writers keep no witness.
import { randomBytes } from "node:crypto";
import { crc32 } from "node:zlib";

export const STORE_FORMAT = 2;

/** The hash tag of each partition. Their Cluster slots are evenly spaced, in this order. */
// prettier-ignore
const TAGS = [
  10, 622, 25, 617, 171, 402, 144, 437, 634, 262, 24, 33, 208, 167, 59, 152,
  102, 348, 137, 5, 63, 168, 56, 664, 467, 114, 452, 121, 647, 75, 672, 40,
];
export const ALL_PARTITIONS = TAGS.map((_, partition) => partition);
/** Namespaces that share two labels lie in the partitions this far from the first, which span the slots. */
const STRIDES = [0, 8, 16, 24];

const CREATED_DIGITS = 16;
const DEADLINE_DIGITS = 14;
const VERSION_LENGTH = 12;

/** What is left is printable ASCII, so that JavaScript and Redis sort it alike, and `!` comes before all of it. */
const UNSAFE_IN_LABEL = /[^"-~]|[%/{}]/g;
const UNSAFE_IN_KEY = /[^"-~]|[%{}]/g;

/** An item's namespace and key as they are stored. */
export interface Address {
  /** Each escaped label, followed by a slash. */
  readonly path: string;
  /** The path, `!`, and the escaped key. */
  readonly id: string;
  readonly partition: number;
}

/** An item as a listing names it. Lines sort by namespace, and then by time of creation. */
export interface Line extends Address {
  readonly text: string;
  /** A random token that each put changes. */
  readonly version: string;
  /** When the item was created, in microseconds. */
  readonly createdUs: number;
}

/** Bounds in a listing, as `ZRANGEBYLEX` takes them. */
export type Range = readonly [from: string, to: string];

/** A UTF-16 unit becomes `%` and four hex digits. `encodeURIComponent` would refuse half a surrogate pair. */
function escape(text: string, unsafe: RegExp): string {
  return text.replace(unsafe, (char) => `%${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function unescape(text: string): string {
  if (!text.includes("%")) return text;
  return text.replace(/%([0-9a-f]{4})/g, (_, code: string) => String.fromCharCode(parseInt(code, 16)));
}

export function pathOf(namespace: readonly string[]): string {
  return namespace.map((label) => `${escape(label, UNSAFE_IN_LABEL)}/`).join("");
}

export function namespaceOf(path: string): string[] {
  return path.split("/").slice(0, -1).map(unescape);
}

export function keyOf({ id, path }: Address): string {
  return unescape(id.slice(path.length + 1));
}

/** A CRC's low bits follow simple patterns in its input, so they are mixed first. */
function spread(text: string, count: number): number {
  return (Math.imul(crc32(text), 0x9e3779b1) >>> 16) % count;
}

/** The partitions that can hold items under a prefix: one for three labels or more, four for two, and else all. */
export function partitionsOf(prefix: readonly string[]): readonly number[] {
  if (prefix.length < 2) return ALL_PARTITIONS;
  const first = spread(pathOf(prefix.slice(0, 2)), TAGS.length);
  const strides = prefix.length === 2 ? STRIDES : [STRIDES[spread(pathOf([prefix[2]]), STRIDES.length)]];
  return strides.map((stride) => (first + stride) % TAGS.length);
}

export function addressOf(namespace: readonly string[], key: string): Address {
  const path = pathOf(namespace);
  // A search of a namespace with one label asks every partition anyway, so its items may as well spread by their keys.
  const [partition] = partitionsOf(namespace.length === 1 ? [namespace[0], key] : namespace);
  return { path, id: `${path}!${escape(key, UNSAFE_IN_KEY)}`, partition };
}

export function rangeOf(path: string): Range {
  return [`[i${path}`, `(i${path}\x7f`];
}

/** The bound just after every version of a line. */
export function boundAfter(text: string): string {
  return `(${text.slice(0, -VERSION_LENGTH)}\x7f`;
}

export const DEADLINES_FROM = "[x";

export function lineOfDeadline(member: string): string {
  return member.slice(1 + DEADLINE_DIGITS);
}

/** The three parts of a new line. Its last character tells Lua whether the item expires. */
export function newLine({ path, id }: Address, createdUs: number, expires: boolean): [string, string, string] {
  const version = randomBytes(8).toString("base64url") + (expires ? "-" : "+");
  return [`i${path}!`, String(createdUs).padStart(CREATED_DIGITS, "0"), `${id.slice(path.length + 1)}!${version}`];
}

export function parseLine(text: string, partition: number): Line {
  const end = text.indexOf("!");
  const path = text.slice(1, end);
  const key = text.slice(end + 1 + CREATED_DIGITS, -VERSION_LENGTH - 1);
  const createdUs = Number(text.slice(end + 1, end + 1 + CREATED_DIGITS));
  return { text, path, id: `${path}!${key}`, partition, version: text.slice(-VERSION_LENGTH), createdUs };
}

/** The names of the store's keys. No thread's key has one, even under a prefix that ends in `:store`. */
export class StoreKeys {
  readonly stem: string;

  constructor(prefix: string) {
    this.stem = `${prefix}:store:{`;
  }

  /** The listing and its witness, which are the first keys of every script. */
  listing(partition: number): [listing: string, witness: string] {
    const start = `${this.stem}${TAGS[partition]}}`;
    return [`${start}:listing`, `${start}:witness`];
  }

  item({ partition, id }: Address): string {
    return `${this.stem}${TAGS[partition]}}:item:${id}`;
  }

  /** The item that a key holds, if it holds one. */
  addressAt(key: string): Address | undefined {
    const [, tag, id, path] = /^(\d+)\}:item:(([^!]+)!.*)$/.exec(key.slice(this.stem.length)) ?? [];
    const partition = TAGS.indexOf(Number(tag));
    return partition < 0 ? undefined : { path, id, partition };
  }
}
