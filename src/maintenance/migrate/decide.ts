import type { Thread } from "../../store/thread.js";
import { describe } from "../scan.js";
import type { Publishing } from "../stage.js";
import { compare, conflict } from "./compare.js";
import { newestOf } from "./history.js";
import { copiedUpTo, FINAL, readMarker, setMarker } from "./marker.js";
import type { Reader, Side, Terms } from "./reader.js";

export interface MoveInTerms extends Terms {
  /** The marker to leave: that of a copy made ahead of use, or the final one. */
  readonly mark: "copied" | "final" | undefined;
}

/**
 * The conditions on which a copy of `source` may take the place of `thread`, which `reader` reads. Nothing when the thread
 * is to stay as it is; its marker is then brought up to date here.
 */
export async function decide(
  thread: Thread,
  reader: Reader,
  source: Side,
  { overwrite, mark }: MoveInTerms,
): Promise<Publishing | undefined> {
  const { marker } = await readMarker(thread);
  if (mark === "final" && marker === FINAL) return undefined;
  const copied = copiedUpTo(newestOf(source.listed).id);
  const next = marker === FINAL || mark === "final" ? FINAL : mark || marker ? copied : "";
  if (overwrite) return { overwrite, marker: { from: marker, to: next } };
  const held = (await describe(thread))?.state;
  // A marker without a thread means that it was deleted or has expired, unless the old saver has used it since.
  const withoutThread = marker === FINAL || marker === copied ? "current" : "behind";
  const standing = held
    ? await compare(thread.id, source, { reader, listed: await reader.list(thread.id) })
    : withoutThread;
  if (standing === "behind") {
    return { overwrite: held !== undefined, stamp: held?.stamp, marker: { from: marker, to: next } };
  }
  // Since its first use, a thread may have been pruned past the switch, or have ended and begun anew.
  const isSettled = mark === "final" || (marker === FINAL && standing === "unrelated");
  if (standing !== "current" && !isSettled) throw conflict(standing);
  if (next !== marker) await setMarker(thread, next);
  return undefined;
}
