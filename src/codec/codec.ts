import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { Blob, Branch, Kind, type Node, sizeOf } from "../delta/node.js";
import type { Ops, Patch } from "../delta/patch.js";
import { damaged, isError, messageOf, quote, RedisDeltaError } from "../errors.js";
import { defaultSerde } from "../langgraph.js";
import { asBinary } from "./binary.js";
import { Capture, type CaptureRules, tooLarge } from "./capture.js";
import { restoreItems } from "./restore-columns.js";
import { type HeadStart, opaqueBlobs, restorer } from "./restore.js";
import { fromWire, toWire, type Wire } from "./wire.js";

/**
 * A patch as stored: `[ops, ...literals]`, or `[type, ops, bytes]` when the literals went through a custom serde. There
 * a patch that is a whole value hands the serde that value, and any other hands it the list of its literals.
 */
export type Piece = readonly Wire[];

export interface Limits {
  readonly maxValueBytes: number;
  readonly maxDepth: number;
}

export function isSealed(piece: Piece): boolean {
  return typeof piece[0] === "string";
}

/** Reads a piece that needs no serde. */
export function openPiece(piece: Piece): Patch {
  if (!Array.isArray(piece)) throw damaged("a payload is not a patch");
  const literals: Node[] = [];
  for (let i = 1; i < piece.length; i++) literals.push(fromWire(piece[i]));
  return { ops: piece[0] as Ops, literals };
}

export function plainPiece(patch: Patch): Piece {
  const piece: Wire[] = [patch.ops];
  for (const literal of patch.literals) piece.push(toWire(literal));
  return piece;
}

/** Values being captured for one call. They are complete once `settled()` resolves. */
export interface Captures {
  value(value: unknown, hint?: Node): Node;
  settled(): Promise<unknown> | undefined;
}

/** How many calls one read may have under way in a serde, which may ask a key service each time. */
export const SERDE_CALLS = 32;
const NO_BYTES = new Uint8Array(0);
const HEAD_START_BYTES = 32 * 1024;
const NO_LIMITS: Limits = { maxValueBytes: Infinity, maxDepth: 2000 };

async function viaSerde<Result>(action: string, call: () => Promise<Result>): Promise<Result> {
  try {
    return await call();
  } catch (error) {
    if (isError(error)) throw error;
    throw new RedisDeltaError("SERDE_FAILED", `The serde could not ${action}: ${messageOf(error)}`, { cause: error });
  }
}

/** Turns callers' values into nodes and back, and patches into stored pieces and back. */
export class Codec {
  /** Whether everything that is stored goes through a custom serde. */
  readonly sealed: boolean;
  private readonly langchain = defaultSerde();
  private chains: CaptureRules["chains"] = new WeakMap();

  constructor(
    private readonly limits: Limits,
    private readonly serde?: SerializerProtocol,
  ) {
    this.sealed = serde !== undefined;
  }

  capturing(listStartingWith?: CaptureRules["listStartingWith"], limits = this.limits, loaded = false): Captures {
    const pending: Promise<void>[] = [];
    const opaque = (value: object): Blob => {
      const blob = new Blob(this.sealed ? Kind.Custom : Kind.LangChain, "", NO_BYTES);
      const filled = this.fill(blob, value, limits);
      // A remembered chain may hold the blob that was left empty.
      filled.catch(() => (this.chains = new WeakMap()));
      pending.push(filled);
      return blob;
    };
    const { maxValueBytes, maxDepth } = limits;
    const { sealed, chains } = this;
    const capture = new Capture({ maxValueBytes, maxDepth, sealed, loaded, chains, opaque, listStartingWith });
    return {
      value: (value, hint) => capture.value(value, hint),
      settled: () => (pending.length > 0 ? Promise.all(pending) : undefined),
    };
  }

  /** Builds the items of the long lists among `nodes`, for one `restore` of the same lists or of later versions. */
  startOn(nodes: readonly Node[]): HeadStart {
    const headStart: HeadStart = new Map();
    for (const node of nodes) {
      const isList = node instanceof Branch && (node.kind === Kind.List || node.kind === Kind.DiffChain);
      if (!isList || sizeOf(node) < HEAD_START_BYTES || node.opaque) continue;
      try {
        const values = restoreItems(node, [], this.restorer(new Map()));
        headStart.set(node.items[0], { node, values });
      } catch {
        // The list is only a guess. If what cannot be built is still there, `restore` reports it.
      }
    }
    return headStart;
  }

  /** New objects for each of `nodes`, which the caller may mutate. */
  async restore(nodes: readonly Node[], headStart?: HeadStart): Promise<unknown[]> {
    const opened = new Map<Blob, unknown[]>();
    const blobs: Blob[] = [];
    for (const node of nodes) opaqueBlobs(node, blobs);
    if (blobs.length > 0) await this.load(blobs, opened);
    return nodes.map(this.restorer(opened, headStart));
  }

  /** The piece for a patch whose literals must go through the custom serde. */
  async seal({ ops, literals }: Patch): Promise<Piece> {
    if (literals.length === 0) return [ops];
    const values = await this.restore(literals);
    const serde = this.customSerde();
    const [type, bytes] = await viaSerde("store a value", () => serde.dumpsTyped(ops === 0 ? values[0] : values));
    return [type.toWellFormed(), ops, Buffer.from(bytes)];
  }

  /** The patch in any piece; sealed literals are as the serde returns them. */
  async open(piece: Piece): Promise<Patch> {
    if (!isSealed(piece)) return openPiece(piece);
    const [type, ops, bytes] = piece as [string, Ops, Uint8Array];
    const serde = this.customSerde();
    const loaded: unknown = await viaSerde("load a value", () => serde.loadsTyped(type, new Uint8Array(bytes)));
    const captures = this.capturing(undefined, NO_LIMITS, true);
    const node = captures.value(loaded);
    await captures.settled();
    if (ops === 0) return { ops, literals: [node] };
    if (node instanceof Branch && node.kind === Kind.List) return { ops, literals: node.items };
    throw new RedisDeltaError("SERDE_FAILED", "The serde was given a list and returned something else.");
  }

  private async load(blobs: Blob[], opened: Map<Blob, unknown[]>): Promise<void> {
    const work = async (): Promise<void> => {
      for (let blob = blobs.pop(); blob; blob = blobs.pop()) {
        const { kind, type, bytes } = blob;
        const serde = kind === Kind.Custom ? this.customSerde() : this.langchain;
        const value: unknown = await viaSerde("load a value", () => serde.loadsTyped(type, bytes.slice()));
        if (!opened.get(blob)?.push(value)) opened.set(blob, [value]);
      }
    };
    // After a failure nothing more is started.
    await Promise.all(Array.from({ length: SERDE_CALLS }, work)).finally(() => (blobs.length = 0));
  }

  private restorer(opened: Map<Blob, unknown[]>, headStart?: HeadStart): (node: Node) => unknown {
    return restorer({ opened, headStart, onChain: (chain, node) => this.chains.set(chain, node) });
  }

  private async fill(blob: Blob, value: object, limits: Limits): Promise<void> {
    const serde = this.serde ?? this.langchain;
    const [type, bytes] = await viaSerde("store a value", () => serde.dumpsTyped(value));
    if (bytes.length > limits.maxValueBytes) throw tooLarge(limits.maxValueBytes);
    blob.type = type;
    blob.bytes = new Uint8Array(Buffer.from(bytes));
    if (this.serde) return asBinary(value) && this.reveal(blob, this.serde);
    // LangGraph's serializer writes any LangChain object but loads only those of @langchain/core.
    await serde.loadsTyped(type, bytes).catch((cause: unknown) => {
      const problem = `A ${quote(value.constructor.name)} could be stored but never loaded again`;
      const next = "Store plain data instead, or pass a serde that knows the class.";
      throw new RedisDeltaError("UNSUPPORTED_VALUE", `${problem}. ${next}`, { cause });
    });
  }

  /** Binary data that the serde gives back as such is held as its own bytes, which can be compared and patched. */
  private async reveal(blob: Blob, serde: SerializerProtocol): Promise<void> {
    const loaded: unknown = await viaSerde("load a value", () => serde.loadsTyped(blob.type, blob.bytes.slice()));
    const binary = typeof loaded === "object" && loaded !== null ? asBinary(loaded) : undefined;
    if (binary) [blob.kind, blob.type, blob.bytes] = [Kind.Binary, binary[0], new Uint8Array(binary[1])];
  }

  private customSerde(): SerializerProtocol {
    if (this.serde) return this.serde;
    const next = "Pass the same serde in the `serde` option.";
    throw new RedisDeltaError("SERDE_REQUIRED", `The data was written with a custom serde. ${next}`);
  }
}
