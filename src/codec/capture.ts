import { types } from "node:util";
import { Blob, Branch, EMPTY_LIST, EMPTY_RECORD, extend, Kind, type Node, sizeOf } from "../delta/node.js";
import { chainAsData, type DiffChainValue, isDiffChain, isHandle, type WriteLog } from "../delta/write-log.js";
import { RedisDeltaError } from "../errors.js";
import { isDeltaSnapshot } from "../langgraph.js";
import { asBinary, fieldsOnBinary, holds, isBinaryWithFields, restoreBinary } from "./binary.js";
import { addedFieldsOf, contentOfBuiltIn } from "./built-ins.js";
import { isAnyError, partsOfError } from "./error-value.js";
import { classNameOf, hasPrivateFields, hidesState, stateIsHidden } from "./hidden-state.js";
import { skipperOver } from "./match-columns.js";
import { isPlainList, matches } from "./matches.js";
import { fieldsOf } from "./message-shape.js";
import { type Fields, messageTypeOfPrototype, nearestMessageType } from "./message-types.js";
import { isStorable } from "./own-fields.js";

export interface CaptureRules {
  readonly maxValueBytes: number;
  readonly maxDepth: number;
  /** Whether instances of classes belong to a custom serde. */
  readonly sealed: boolean;
  /** Whether the values are what that serde has just loaded. */
  readonly loaded?: boolean;
  /** The nodes of the chains that were handed out and the logs that were captured, so that each is walked once. */
  readonly chains: WeakMap<DiffChainValue | WriteLog, Branch>;
  /** Starts serialising an object that only a serde can; the blob is filled in when that ends. */
  opaque(value: object): Blob;
  /** A stored list that begins with this item. */
  listStartingWith?: ((first: Node) => Branch | undefined) | undefined;
}

const CONTAINER_BYTES = 16;
const ITEM_BYTES = 4;
const LONG_LIST = 8;
/** Up to this size a hint is tried whole first. A larger one is likely to differ somewhere, after a long comparison. */
const SMALL_HINT = 8192;

/** What LangGraph's serializer stores in place of a reference to an object that it is within. */
const CIRCULAR = "[Circular]";
/**
 * An object that is met again is not walked again if it was noted. Those of this size are, and one in so many of the
 * others: a small object that is shared often is soon noted, and rows that are not shared cost next to nothing.
 */
const NOTED_BYTES = 1024;
const NOTED_ONE_IN = 61;
/** Built-in classes that are looked into behind a custom serde too, so that equal content is seen to be equal. */
const TRANSPARENT = new Set<unknown>([Map.prototype, Set.prototype, Date.prototype]);

interface Noted {
  readonly node: Node;
  readonly bytes: number;
  /** How many levels lie below it. */
  readonly height: number;
  readonly cuts: number;
}

/**
 * Copies a caller's value into nodes, synchronously, since the caller goes on to mutate it. A hint is a node that the
 * value probably equals. It is compared in full, and wherever it is right it is returned in place of a copy.
 */
export class Capture {
  private bytes = 0;
  private readonly ancestors: object[] = [];
  private noted: Map<object, Noted> | undefined;
  private walked = 0;
  private deepest = 0;
  /** How many references to an ancestor were replaced. */
  private cuts = 0;
  /** How many errors the walk is within. */
  private errors = 0;

  constructor(private readonly rules: CaptureRules) {}

  value(value: unknown, hint: Node): Node {
    this.bytes = this.walked = this.errors = 0;
    this.noted = undefined;
    const node = isHandle(value) ? this.log(value.log) : this.node(value, hint, 0);
    this.spend(0);
    return node;
  }

  private node(value: unknown, hint: Node, depth: number): Node {
    if (typeof value === "string") {
      this.bytes += value.length;
      return value;
    }
    if (typeof value !== "object" || value === null) return isStorable(value) ? (value as Node) : null;
    if (hint instanceof Branch && sizeOf(hint) < SMALL_HINT && matches(value, hint)) {
      this.bytes += hint.size;
      return hint;
    }
    for (let i = 0; i < depth; i++) {
      if (this.ancestors[i] !== value) continue;
      this.cuts++;
      return CIRCULAR;
    }
    const noted = this.noted?.get(value);
    if (depth + (noted?.height ?? 0) >= this.rules.maxDepth) throw this.tooDeep();
    if (!noted) return this.walk(value, hint, depth);
    this.deepest = Math.max(this.deepest, depth + noted.height);
    this.cuts += noted.cuts;
    this.spend(noted.bytes);
    return noted.node;
  }

  private walk(value: object, hint: Node, depth: number): Node {
    const { bytes, cuts, deepest } = this;
    this.ancestors[depth] = value;
    this.deepest = depth;
    const node = this.object(value, hint, depth);
    // As in LangGraph's serializer, a reference that was replaced stays so wherever its holder is met again.
    if (this.bytes - bytes >= NOTED_BYTES || this.cuts > cuts || ++this.walked % NOTED_ONE_IN === 0) {
      const noted = { node, bytes: this.bytes - bytes, height: this.deepest - depth, cuts: Number(this.cuts > cuts) };
      (this.noted ??= new Map()).set(value, noted);
    }
    this.deepest = Math.max(this.deepest, deepest);
    return node;
  }

  private object(value: object, hint: Node, depth: number): Node {
    this.spend(CONTAINER_BYTES);
    if (isPlainList(value)) return this.list(value, hint, depth + 1);
    if (Array.isArray(value)) return this.builtIn(value, hint, depth + 1);
    const prototype: unknown = Object.getPrototypeOf(value);
    if (prototype === Object.prototype) return this.record(value as Fields, hint, depth + 1);
    const type = messageTypeOfPrototype(prototype);
    if (type) return this.items(type.kind, fieldsOf(value as Fields, type), hint, depth + 1);
    return this.instance(value, prototype, hint, depth + 1);
  }

  private list(values: readonly unknown[], hint: Node, depth: number): Branch {
    if (values.length === 0) return EMPTY_LIST;
    const hinted = hint instanceof Branch && hint.kind === Kind.List && hint.length * 2 >= values.length;
    if (hinted || values.length < LONG_LIST || !this.rules.listStartingWith)
      return this.items(Kind.List, values, hint, depth);
    const first = this.node(values[0], undefined, depth);
    const known = this.rules.listStartingWith(first);
    return this.items(Kind.List, values, known ?? hint, depth, known ? undefined : [first]);
  }

  private items(kind: number, values: readonly unknown[], hint: Node, depth: number, head?: Node[]): Branch {
    this.spend(ITEM_BYTES * values.length);
    const old = hint instanceof Branch && hint.kind === kind ? hint : undefined;
    const shared = old && head === undefined ? Math.min(old.length, values.length) : 0;
    const skip = shared > 0 && kind === Kind.List ? skipperOver(values, old!) : undefined;
    let same = skip?.(0) ?? 0;
    let counted = 0;
    let items = head;
    while (!items && same < shared) {
      const node = this.node(values[same], old!.items[same], depth);
      if (!Object.is(node, old!.items[same])) items = old!.items.slice(0, same).concat([node]);
      else if (skip) [same, counted] = [skip(same + 1), counted + sizeOf(node)];
      else same++;
    }
    if (skip && same > 0) this.bytes += sizeOfFirst(old!, same) - counted;
    if (same === old?.length && same === values.length) return old;
    items ??= old?.items.slice(0, same) ?? [];
    for (let i = items.length; i < values.length; i++) {
      items.push(this.node(values[i], old && i < old.length ? old.items[i] : undefined, depth));
    }
    return same === old?.length ? new Branch(kind, items).continuing(old) : new Branch(kind, items);
  }

  private record(value: Fields, hint: Node, depth: number): Node {
    const keys = Object.keys(value);
    if (keys.length === 0) return EMPTY_RECORD;
    if (typeof value.toJSON === "function" && !this.rules.sealed) return this.json(value, hint, depth);
    const flat: unknown[] = [];
    for (const key of keys) {
      const item = value[key];
      if (isStorable(item)) flat.push(key, item);
    }
    return this.items(Kind.Record, flat, hint, depth);
  }

  private instance(value: object, prototype: unknown, hint: Node, depth: number): Node {
    // No prototype, or the `Object.prototype` of another realm.
    if (prototype === null || Object.getPrototypeOf(prototype) === null)
      return this.record(value as Fields, hint, depth);
    if (isDiffChain(value)) throw chainAsData();
    if (isHandle(value)) return this.node(value.value, hint, depth);
    if (isDeltaSnapshot(value)) return this.items(Kind.DeltaSnapshot, [value.value], hint, depth);
    const { lg_name: name, node, args, timeout } = value as Fields;
    if (name === "Send") return this.record({ node, args, ...(timeout === undefined ? {} : { timeout }) }, hint, depth);
    if (name === "Overwrite") return this.json(value as Fields, hint, depth);
    const type = nearestMessageType(value);
    // A custom serde may know the subclass, and another copy of a stock class is told apart by its `lc_id`.
    if (type && (!this.rules.sealed || (value as { lc_id: string[] }).lc_id.at(-1) === type.className)) {
      if (hasPrivateFields(value, type.className)) return this.refuse(value);
      return this.items(type.kind, fieldsOf(value as Fields, type), hint, depth);
    }
    if (this.errors === 0 && !this.rules.loaded && isBinaryWithFields(value)) throw fieldsOnBinary(value);
    // A serde would not recognise a built-in object of another realm, so it is handed a copy made in this one.
    const isForeign = this.rules.sealed && !(value instanceof Object) && !asBinary(value);
    const copy = isForeign ? this.builtIn(value, hint, depth) : undefined;
    if (copy !== undefined) return copy;
    if (this.rules.sealed && !TRANSPARENT.has(prototype)) {
      const binary = asBinary(value);
      if (binary && (this.rules.loaded || holds(hint, ...binary))) return this.builtIn(value, hint, depth);
      this.spend(binary?.[1].length ?? 0);
      // A serde may hand the very bytes back, and read them only later.
      return this.rules.opaque(binary ? (restoreBinary(...binary) as object) : value);
    }
    const { lc_serializable: isLangChain, toJSON, emit } = value as Fields;
    if (isLangChain === true) return this.errors > 0 ? this.refuse(value) : this.rules.opaque(value);
    const builtIn = this.builtIn(value, hint, depth);
    if (builtIn !== undefined) return builtIn;
    // An error often points at the request or socket that failed, and through it at credentials.
    const isLive = this.errors > 0 && typeof emit === "function";
    if (typeof toJSON !== "function" && (isLive || hidesState(value))) return this.refuse(value);
    return this.json(value as Fields, hint, depth);
  }

  /** Whoever catches an error does not choose what it holds, so there the name of the class stands for the object. */
  private refuse(value: object): Node {
    if (this.errors === 0) throw stateIsHidden(value);
    return `[${classNameOf(value)}]`;
  }

  private builtIn(value: object, hint: Node, depth: number): Node {
    if (types.isBoxedPrimitive(value)) return this.node(value.valueOf(), hint, depth);
    if (isAnyError(value)) return this.error(value, hint, depth);
    const content = contentOfBuiltIn(value);
    return content ? this.container(value, ...content, hint, depth) : this.binary(value, hint);
  }

  private error(value: Error, hint: Node, depth: number): Node {
    this.errors++;
    const node =
      "toJSON" in value
        ? this.json(value as object as Fields, hint, depth)
        : this.items(Kind.Error, partsOfError(value), hint, depth);
    this.errors--;
    return node;
  }

  /** A built-in container, perhaps of a subclass, with any fields that it has besides its content. */
  private container(value: object, kind: number, content: readonly unknown[], hint: Node, depth: number): Node {
    const fields = addedFieldsOf(value, kind);
    const isHidden = kind >= Kind.List && hasPrivateFields(value);
    const hasJson = kind !== Kind.Date && typeof (value as Fields).toJSON === "function";
    if (hasJson && (fields || isHidden)) return this.json(value as Fields, hint, depth);
    if (isHidden) return this.refuse(value);
    const old = hint instanceof Branch && hint.kind === Kind.WithFields ? hint : undefined;
    const inner = old ? old.items[0] : hint;
    const node = kind === Kind.List ? this.list(content, inner, depth) : this.items(kind, content, inner, depth);
    if (!fields) return node;
    const record = this.record(fields, old?.items[1], depth);
    return old && node === inner && record === old.items[1] ? old : new Branch(Kind.WithFields, [node, record]);
  }

  private binary(value: object, hint: Node): Node {
    const binary = asBinary(value);
    if (!binary) return undefined;
    const [type, bytes] = binary;
    this.spend(bytes.length);
    return holds(hint, type, bytes) ? hint : new Blob(Kind.Binary, type, new Uint8Array(bytes));
  }

  /** Any other object is kept as LangGraph's serializer keeps it: as its `toJSON()`, or else as its own fields. */
  private json(value: Fields, hint: Node, depth: number): Node {
    const json: unknown = typeof value.toJSON === "function" ? value.toJSON() : value;
    return this.node(json === value ? { ...value, toJSON: Symbol() } : json, hint, depth);
  }

  /** The chain for a write log: its base, then a list of writes for each step. */
  private log(tip: WriteLog): Branch {
    const { chains } = this.rules;
    const steps: (readonly unknown[])[] = [];
    let log = tip;
    for (; log.kind === "step" && !chains.has(log); log = log.prev) steps.push(log.writes);
    let chain = chains.get(log);
    if (!chain && log.kind === "loaded") {
      chain = chains.get(log.chain) ?? this.items(Kind.DiffChain, [log.chain.base, ...log.chain.deltas], undefined, 0);
    }
    chain ??= this.items(Kind.DiffChain, [log.kind === "root" ? log.base : undefined], undefined, 0);
    if (steps.length > 0) chain = extend(chain, this.items(Kind.List, steps.toReversed(), undefined, 0).items);
    this.spend(0);
    chains.set(tip, chain);
    return chain;
  }

  private spend(bytes: number): void {
    this.bytes += bytes;
    if (this.bytes > this.rules.maxValueBytes) throw tooLarge(this.rules.maxValueBytes);
  }

  private tooDeep(): RedisDeltaError {
    const problem = `A value is nested more than ${this.rules.maxDepth} levels deep`;
    return new RedisDeltaError("LIMIT_EXCEEDED", `${problem}. Flatten it, or raise limits.maxDepth.`);
  }
}

function sizeOfFirst(list: Branch, count: number): number {
  let size = sizeOf(list);
  for (let i = count; i < list.length; i++) size -= sizeOf(list.items[i]);
  return size;
}

export function tooLarge(limit: number): RedisDeltaError {
  const next = "Keep large files elsewhere, or raise limits.maxValueBytes.";
  return new RedisDeltaError("LIMIT_EXCEEDED", `A value is larger than ${limit} bytes. ${next}`);
}
