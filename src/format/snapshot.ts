// A snapshot is a list of stand-ins: [weight, [piece, ...links]] for each number in its row's `standIns`.
import { pack, unpack, type Wire } from "../codec/wire.js";
import { damaged } from "../errors.js";
import { NO_BYTES } from "./bytes.js";
import { deltaFromWire, deltaToWire, type StoredDelta } from "./event.js";

/** A second way to a delta's value, which needs none of the other deltas of its block. */
export interface StandIn extends StoredDelta {
  readonly number: number;
  /** The weight of the chain that it stands for. */
  readonly weight: number;
}

export function encodeSnapshot(standIns: readonly StandIn[]): Buffer {
  if (standIns.length === 0) return NO_BYTES;
  return Buffer.from(pack(standIns.map((standIn) => [standIn.weight, deltaToWire(standIn.number, standIn)])));
}

export function parseSnapshot(numbers: readonly number[], bytes: Buffer): StandIn[] {
  const wires = unpack(bytes) as [number, Wire][];
  if (wires.length !== numbers.length) throw damaged("a snapshot does not fit its row");
  return wires.map(([weight, wire], i) => ({ ...deltaFromWire(numbers[i], wire), number: numbers[i], weight }));
}
