import { type Codec, isSealed, openPiece, SERDE_CALLS } from "../codec/codec.js";
import type { Patch } from "../delta/patch.js";
import type { StoredDelta } from "../format/event.js";
import { evaluate, type Stored } from "./evaluate.js";
import type { Values } from "./values.js";

/** Where a log's deltas are. */
export interface Deltas {
  /** Nothing when the delta must be fetched first. */
  find(number: number): (StoredDelta & { readonly weight?: number }) | undefined;
  fetch(numbers: readonly number[]): Promise<void>;
}

/** A version that only leads to later ones is dropped once used, if it holds more than this many bytes of its own. */
const BULKY = 16_384;

/** One delta on its way to a value. */
interface Step {
  readonly number: number;
  delta: ReturnType<Deltas["find"]>;
  readonly sources: Step[];
  stored: Stored | undefined;
  /** How many deltas and callers still need the value. */
  uses: number;
  isBulky: boolean;
}

/** The steps for `numbers`, and all those whose values are still to be worked out, oldest first. */
async function plan(numbers: readonly number[], deltas: Deltas, values: Values): Promise<[Step[], Step[]]> {
  const steps = new Map<number, Step>();
  const order: Step[] = [];
  let waiting: Step[] = [];
  const stepFor = (number: number): Step => {
    let step = steps.get(number);
    if (!step) {
      step = { number, delta: undefined, sources: [], stored: values.get(number), uses: 0, isBulky: false };
      steps.set(number, step);
      if (!step.stored) waiting.push(step);
    }
    step.uses++;
    return step;
  };
  const roots = numbers.map(stepFor);
  while (waiting.length > 0) {
    const lacking: Step[] = [];
    for (let step; (step = waiting.pop());) {
      step.delta = deltas.find(step.number);
      (step.delta ? order : lacking).push(step);
      for (const link of step.delta?.links ?? []) step.sources.push(stepFor(link));
    }
    if (lacking.length > 0) await deltas.fetch(lacking.map((step) => step.number));
    waiting = lacking;
  }
  return [roots, order.sort((a, b) => a.number - b.number)];
}

function take(step: Step, patch: Patch, values: Values, isWanted: boolean): void {
  const { piece, weight } = step.delta!;
  // Another call may have worked it out meanwhile.
  step.stored = values.get(step.number);
  if (!step.stored) {
    const sources = step.sources.map((source) => source.stored!);
    const { stored, bytes, copied } = evaluate(
      { number: step.number, sealed: isSealed(piece), weight },
      patch,
      sources,
    );
    step.stored = stored;
    step.isBulky = copied > BULKY && !isWanted;
    if (step.isBulky) values.bytes += bytes - copied;
    else values.keep(stored, bytes, patch);
  }
  for (const source of step.sources) if (--source.uses === 0 && source.isBulky) source.stored = undefined;
}

/** The values of some deltas, from those that are known and from the log. New ones join `values`. */
export async function resolve(
  numbers: readonly number[],
  deltas: Deltas,
  values: Values,
  codec: Codec,
): Promise<Stored[]> {
  const [roots, order] = await plan(numbers, deltas, values);
  const wanted = new Set(roots);
  for (let first = 0; first < order.length; first += SERDE_CALLS) {
    const steps = order.slice(first, first + SERDE_CALLS);
    const pieces = steps.map((step) => step.delta!.piece);
    const opened = pieces.some(isSealed) ? await Promise.all(pieces.map((piece) => codec.open(piece))) : undefined;
    steps.forEach((step, i) => take(step, opened?.[i] ?? openPiece(pieces[i]), values, wanted.has(step)));
  }
  return roots.map((step) => step.stored!);
}
