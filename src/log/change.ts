import type { Node } from "../delta/node.js";
import type { CheckpointHeader } from "../format/records.js";
import type { Address } from "../format/address.js";

export interface ChannelValue {
  readonly channel: string;
  readonly node: Node;
}

export interface CheckpointChange extends Address {
  readonly kind: "checkpoint";
  readonly header: CheckpointHeader;
  readonly metadata: Node;
  readonly values: readonly ChannelValue[];
}

export interface WritesChange extends Address {
  readonly kind: "writes";
  readonly taskId: string;
  readonly taskPath: string;
  readonly values: readonly (ChannelValue & { readonly index: number })[];
}

/** A `put` or a `putWrites`, its values captured. */
export type Change = CheckpointChange | WritesChange;
