import { LRUCache } from "lru-cache";
import type { Codec } from "../../codec/codec.js";
import { Blob, Branch, isMessage, Kind, type Node, readsAs, same, sizeOf, strideOf } from "../../delta/node.js";
import { RedisDeltaError } from "../../errors.js";
import { isLarge } from "../../log/plan.js";
import { type MapText, mapObject } from "./objects.js";

const REMEMBERED_CHARACTERS = 32 * 1024 * 1024;
const ENTRY_CHARACTERS = 64;

/** Whether an item is content, and not a key, the order of a message's fields, an error's class or a pattern's flags. */
function isContent(branch: Branch, position: number): boolean {
  const { kind } = branch;
  if (strideOf(kind) === 2 || kind === Kind.Headers || kind === Kind.SearchParams) return position % 2 === 1;
  return kind === Kind.RegExp ? position === 0 : position > 0 || (kind !== Kind.Error && !isMessage(branch));
}

/**
 * Turns the values of an old log into those for the new one. It learns what each was stored as, and builds later versions
 * from those very nodes, so that neither it nor the diff looks again at what two versions share.
 */
export class Mapper {
  /** Whether `text` has changed any string. */
  hasChanged = false;
  private readonly done = new WeakMap<Branch | Blob, Node>();
  /** For the array that the versions of a long container share, the last of them that was learnt. */
  private readonly versions = new WeakMap<readonly Node[], Branch>();
  private readonly strings = new LRUCache<string, string>({
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (mapped, text) => ENTRY_CHARACTERS + mapped.length + text.length,
  });

  /** `onNode` is shown what is new, but for strings. */
  constructor(
    private readonly codec: Codec,
    private readonly given: MapText | undefined,
    private readonly onNode: (node: Node) => void,
  ) {}

  readonly text = (text: string): string => {
    if (!this.given) return text;
    let mapped: unknown = this.strings.get(text);
    if (mapped === undefined) {
      mapped = this.given(text);
      if (typeof mapped !== "string") {
        throw new RedisDeltaError("INVALID_OPTION", "Invalid options for rewrite: text: it must return a string.");
      }
      this.strings.set(text, mapped);
    }
    this.hasChanged ||= mapped !== text;
    return mapped as string;
  };

  /** The fields named in `kept` stay as they are, in the value or in the items of a list. */
  async map(node: Node, kept?: readonly string[]): Promise<Node> {
    for (const blob of this.given ? this.objectsIn(node, new Set()) : []) {
      this.done.set(blob, await mapObject(blob, this.codec, this.text));
    }
    return kept ? this.except(node, kept) : this.node(node);
  }

  /** Takes note that `old`, mapped to `mapped`, may have been stored as `stored`. */
  learn(old: Node, mapped: Node, stored: Node): void {
    // A serde gives an object other bytes, but a large value is always stored as its channel's latest.
    if (old instanceof Blob && isLarge(mapped)) this.pair(old, stored);
    if (old instanceof Branch && this.done.get(old) !== stored && readsAs(mapped, stored)) this.pair(old, stored);
  }

  private objectsIn(node: Node, found: Set<Blob>): Set<Blob> {
    if (typeof node !== "object" || node === null || this.done.has(node)) return found;
    if (node instanceof Blob) return node.kind === Kind.Binary ? found : found.add(node);
    sizeOf(node);
    if (node.opaque)
      for (let i = this.known(node)?.length ?? 0; i < node.length; i++) this.objectsIn(node.items[i], found);
    return found;
  }

  /** What an earlier version of a container was stored as, if the container begins with all of it. */
  private known({ items, length }: Branch): Branch | undefined {
    const earlier = this.versions.get(items);
    return earlier && earlier.length <= length ? (this.done.get(earlier) as Branch) : undefined;
  }

  private node(node: Node): Node {
    if (typeof node === "string") return this.text(node);
    if (node instanceof Branch && this.done.has(node)) return this.done.get(node);
    this.onNode(node);
    if (typeof node !== "object" || node === null) return node;
    if (node instanceof Blob) return this.done.get(node) ?? node;
    if (node.length === 0) return node;
    const known = this.known(node);
    const items = known?.items.slice(0, known.length) ?? [];
    for (let i = items.length; i < node.length; i++)
      items.push(isContent(node, i) ? this.node(node.items[i]) : node.items[i]);
    // A pattern that the new text has broken could never be read.
    if (node.kind === Kind.RegExp) RegExp(items[0] as string, items[1] as string);
    const mapped = new Branch(node.kind, items);
    return known ? mapped.continuing(known) : mapped;
  }

  private except(node: Node, kept: readonly string[]): Node {
    if (!(node instanceof Branch) || (node.kind !== Kind.List && node.kind !== Kind.Record)) return this.node(node);
    const map = (item: Node, i: number): Node => {
      if (node.kind === Kind.List) return this.except(item, kept);
      return i % 2 === 0 || kept.includes(node.items[i - 1] as string) ? item : this.node(item);
    };
    return node.length === 0 ? node : new Branch(node.kind, node.items.slice(0, node.length).map(map));
  }

  private pair(old: Node, stored: Node): void {
    if (old instanceof Blob && stored instanceof Blob) this.done.set(old, stored);
    if (!(old instanceof Branch) || old.length === 0 || this.done.get(old) === stored) return;
    // A serde may have dropped or converted something.
    if (!(stored instanceof Branch) || stored.kind !== old.kind || stored.length !== old.length) return;
    const first = this.known(old)?.length ?? 0;
    const stride = strideOf(old.kind);
    for (let i = first; stride === 2 && i < old.length; i += 2) if (!same(old.items[i], stored.items[i])) return;
    for (let i = first + stride - 1; i < old.length; i += stride) this.pair(old.items[i], stored.items[i]);
    this.done.set(old, stored);
    this.versions.set(old.items, old);
  }
}
