import { Blob, Branch, EMPTY_LIST, EMPTY_RECORD, Kind, type Node, sizeOf } from "../delta/node.js";
import { createDiffChain, type DiffChainValue } from "../delta/write-log.js";
import { damaged } from "../errors.js";
import { deltaSnapshot } from "../langgraph.js";
import { restoreBinary } from "./binary.js";
import { restoreError } from "./error-value.js";
import { defineFields } from "./own-fields.js";
import { restoreItems } from "./restore-columns.js";
import { restoreMessage } from "./restore-message.js";
import { setOwn } from "./set-own.js";

/** The blobs in `node` that only a serde can open, once for each place where they stand. */
export function opaqueBlobs(node: Node, found: Blob[] = []): Blob[] {
  if (node instanceof Blob && node.kind !== Kind.Binary) found.push(node);
  if (!(node instanceof Branch)) return found;
  sizeOf(node);
  if (node.opaque) for (let i = 0; i < node.length; i++) opaqueBlobs(node.items[i], found);
  return found;
}

/** Objects that were built for a container's items before anyone asked, by the container's first item. */
export type HeadStart = Map<Node, { readonly node: Branch; readonly values: unknown[] }>;

export interface Restoring {
  /** The objects loaded for each opaque blob, one for each place where it stands. */
  readonly opened: Map<Blob, unknown[]>;
  readonly onChain: (chain: DiffChainValue, node: Branch) => void;
  readonly headStart?: HeadStart | undefined;
}

/** The objects that are ready for the first items of `node`. They are given out once. */
function takeReady(headStart: HeadStart, node: Branch): unknown[] {
  const ready = headStart.get(node.items[0]);
  if (!ready) return [];
  headStart.delete(node.items[0]);
  const limit = Math.min(node.length, ready.values.length);
  let count = node.items === ready.node.items ? limit : 0;
  while (count < limit && Object.is(node.items[count], ready.node.items[count])) count++;
  ready.values.length = count;
  return ready.values;
}

function pairsOf<Item>(values: readonly Item[]): [Item, Item][] {
  return Array.from({ length: values.length / 2 }, (_, i) => [values[2 * i], values[2 * i + 1]]);
}

/** Makes a function that builds new objects from nodes. The kinds named here are all that stored data can construct. */
export function restorer({ opened, onChain, headStart }: Restoring): (node: Node) => unknown {
  function list(node: Branch): unknown[] {
    return restoreItems(node, headStart?.size ? takeReady(headStart, node) : [], restore);
  }

  function record({ items, length }: Branch): Record<string, unknown> {
    const value: Record<string, unknown> = {};
    for (let i = 0; i < length; i += 2) setOwn(value, items[i] as string, restore(items[i + 1]));
    return value;
  }

  function rare(node: Branch): unknown {
    const values = list(node);
    switch (node.kind) {
      case Kind.Map:
        return new Map(pairsOf(values));
      case Kind.Set:
        return new Set(values);
      case Kind.Date:
        return new Date(values[0] as number);
      case Kind.RegExp:
        return new RegExp(values[0] as string, values[1] as string);
      case Kind.Error:
        return restoreError(values);
      case Kind.Headers:
        return new Headers(pairsOf(values as string[]));
      case Kind.SearchParams:
        return new URLSearchParams(pairsOf(values as string[]));
      case Kind.WithFields:
        return defineFields(values[0] as object, values[1]);
      case Kind.DeltaSnapshot:
        return deltaSnapshot(values[0]);
      case Kind.DiffChain: {
        const chain = createDiffChain(values[0], values.slice(1) as unknown[][]);
        onChain(chain, node);
        return chain;
      }
      default:
        throw damaged("a value is of an unknown kind");
    }
  }

  function restore(node: Node): unknown {
    if (typeof node !== "object" || node === null) return node;
    if (node === EMPTY_RECORD) return {};
    if (node === EMPTY_LIST) return [];
    if (node instanceof Blob) {
      return node.kind === Kind.Binary ? restoreBinary(node.type, node.bytes) : opened.get(node)!.pop();
    }
    if (node.kind >= Kind.FirstMessage) return restoreMessage(node, restore);
    if (node.kind === Kind.Record) return record(node);
    return node.kind === Kind.List ? list(node) : rare(node);
  }

  return restore;
}
