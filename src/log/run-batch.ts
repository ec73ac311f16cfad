// A run's events are stored in batches. Each event is a patch against an earlier one of its kind, so that neither a
// state which is sent at every step nor the metadata of every token is stored again.
import { crc32, deflateRawSync, inflateRawSync } from "node:zlib";
import { type Codec, isSealed, openPiece, type Piece } from "../codec/codec.js";
import { pack, unpack } from "../codec/wire.js";
import { diff } from "../delta/diff.js";
import type { Node } from "../delta/node.js";
import { applyPatch } from "../delta/patch.js";
import { placeOf } from "../delta/place.js";
import { damaged } from "../errors.js";
import { type Encoded, encodeDelta, plainDelta, valueOf } from "./encode-delta.js";

/** An event as the graph gave it. */
export interface Captured {
  readonly name: string;
  readonly namespace: readonly string[] | undefined;
  readonly value: Node;
  /** Names for the events that it is likely to resemble, closest first. */
  readonly kinds: readonly string[];
}

/** An event as it is read. */
export interface Logged extends Omit<Captured, "kinds"> {
  readonly attempt: number;
}

/** `back` says how many events earlier its base is, and is 0 when it has none. */
type StoredEvent = readonly [name: string, namespace: readonly string[] | null, back: number, piece: Piece];

export interface Batch {
  readonly attempt: number;
  /** The number of its first event within the run, from 1. */
  readonly first: number;
  /** Whether it and the batches after it build on no event before it. */
  readonly isFresh: boolean;
  readonly events: readonly StoredEvent[];
}

const [PLAIN, DEFLATED] = [1, 2];
const HEADER_BYTES = 5;
const DEFLATE_FROM_BYTES = 2048;

export function encodeBatch({ attempt, first, isFresh, events }: Batch): Buffer {
  const packed = pack([attempt, first, isFresh, events]);
  const body = packed.length < DEFLATE_FROM_BYTES ? packed : deflateRawSync(packed, { level: 1 });
  const bytes = Buffer.concat([Buffer.alloc(HEADER_BYTES, body === packed ? PLAIN : DEFLATED), body]);
  bytes.writeUInt32BE(crc32(body), 1);
  return bytes;
}

export function parseBatch(bytes: Buffer): Batch {
  const body = bytes.subarray(HEADER_BYTES);
  if (body.length === 0 || crc32(body) !== bytes.readUInt32BE(1) || (bytes[0] !== PLAIN && bytes[0] !== DEFLATED)) {
    throw damaged("a run's events fail their checksum");
  }
  const wire = unpack(bytes[0] === PLAIN ? body : inflateRawSync(body));
  const [attempt, first, isFresh, events] = wire as [number, number, boolean, StoredEvent[]];
  return { attempt, first, isFresh, events };
}

interface Base {
  readonly number: number;
  readonly value: Node;
}

/** Turns events into patches. A new one starts afresh. */
export class EventEncoder {
  private readonly bases = new Map<string, Base>();

  constructor(private readonly codec: Codec) {}

  /** The event that one of these kinds would build on. */
  baseOf(kinds: readonly string[]): Base | undefined {
    return this.bases.get(kinds.find((kind) => this.bases.has(kind)) ?? "");
  }

  /** Also says about how many bytes the event takes. Returns a promise only where a custom serde is at work. */
  encode(number: number, event: Captured): [StoredEvent, number] | Promise<[StoredEvent, number]> {
    const { codec } = this;
    const { sealed } = codec;
    const base = this.baseOf(event.kinds);
    const delta = diff(event.value, { base: base && placeOf(base), sealed, wholeMessages: sealed });
    const keep = (encoded: Encoded<Base>): [StoredEvent, number] => {
      const stored = { number, value: sealed ? valueOf(encoded) : event.value };
      for (const kind of event.kinds) this.bases.set(kind, stored);
      const back = encoded.sources.length > 0 ? number - encoded.sources[0].number : 0;
      return [[event.name, event.namespace ?? null, back, encoded.piece], delta.size];
    };
    return sealed ? encodeDelta(codec, event.value, delta).then(keep) : keep(plainDelta(delta));
  }
}

/** Adds a batch's events to those before it, which reach back to a fresh batch. */
export async function decodeBatch(codec: Codec, { attempt, events }: Batch, logged: Logged[]): Promise<void> {
  for (const [name, namespace, back, piece] of events) {
    const linked = back > 0 && back <= logged.length ? [logged[logged.length - back].value] : [];
    logged.push({
      name,
      namespace: namespace ?? undefined,
      attempt,
      value: applyPatch(isSealed(piece) ? await codec.open(piece) : openPiece(piece), linked),
    });
  }
}
