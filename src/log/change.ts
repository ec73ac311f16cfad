import type { Node } from "../delta/node.js";
import type { CheckpointHeader } from "../format/records.js";
import type { Address } from "../format/address.js";

export interface ChannelValue {
  readonly channel: string;
  readonly node: Node;
}

interface Call extends Address {
  /** Once it is aborted, the caller has been told that its work failed. */
  readonly signal?: AbortSignal | undefined;
}

export interface CheckpointChange extends Call {
  readonly kind: "checkpoint";
  readonly header: CheckpointHeader;
  readonly metadata: Node;
  readonly values: readonly ChannelValue[];
}

export interface WritesChange extends Call {
  readonly kind: "writes";
  readonly taskId: string;
  readonly taskPath: string;
  readonly values: readonly (ChannelValue & { readonly index: number })[];
}

/** A `put` or a `putWrites`, its values captured. */
export type Change = CheckpointChange | WritesChange;
