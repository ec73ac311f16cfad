import { randomBytes } from "node:crypto";
import { damaged } from "../errors.js";

export const FORMAT = 3;

/** A point in a log. Two logs with the same version say the same. */
export interface Version {
  /** Tells a thread from an earlier, deleted one with the same id. */
  readonly life: string;
  /** Changes when history does, as in a prune. The counts then start anew. */
  readonly edition: string;
  readonly events: number;
  /** A checksum of all the events. A count alone repeats after a failover. */
  readonly digest: number;
  /** The size of the events before compression. */
  readonly bytes: number;
  readonly deltas: number;
  readonly checkpoints: number;
}

/** For a life or an edition. It is short, so that Redis keeps `meta` in its compact encoding. */
export function newTag(): string {
  return randomBytes(6).toString("base64url");
}

/** The version of a log with no events. */
export function firstVersion(life = newTag(), edition = newTag()): Version {
  return { life, edition, events: 0, digest: 0, bytes: 0, deltas: 0, checkpoints: 0 };
}

const TAG_LENGTH = 8;
const WORDING_LENGTH = 4;

/** The end of an edition's name, which changes only when a rewrite has changed text. It is "" until then. */
export function wordingOf({ edition }: Version): string {
  return edition.slice(TAG_LENGTH);
}

/** The names of a log that is to take the place of this one. */
export function successorOf(version: Version): Pick<Version, "life" | "edition"> {
  return { life: version.life, edition: newTag() + wordingOf(version) };
}

export function reworded(version: Version): Version {
  return { ...version, edition: version.edition.slice(0, TAG_LENGTH) + newTag().slice(0, WORDING_LENGTH) };
}

export function isSameEdition(a: Version, b: Version): boolean {
  return a.edition === b.edition && a.life === b.life;
}

/** As the field `version` of `meta` holds it. */
export function versionText({ life, edition, events, digest, bytes, deltas, checkpoints }: Version): string {
  return `${life} ${edition} ${events} ${digest} ${bytes} ${deltas} ${checkpoints}`;
}

export function parseVersion(text: string): Version {
  if (!/^[\w-]+ [\w-]+(?: \d+){5}$/.test(text)) throw damaged("the thread's version cannot be read");
  const [life, edition, ...counts] = text.split(" ");
  const [events, digest, bytes, deltas, checkpoints] = counts.map(Number);
  return { life, edition, events, digest, bytes, deltas, checkpoints };
}
