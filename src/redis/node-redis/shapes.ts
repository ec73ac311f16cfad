// The part of node-redis that is used, as it is in versions 4.6 to 6. The package itself is never imported.
import type { EventEmitter } from "node:events";

export type Command = (string | Buffer)[];

export interface NodeClient extends EventEmitter {
  readonly isOpen: boolean;
  readonly isReady: boolean;
  readonly options?: {
    database?: number;
    legacyMode?: boolean;
    keyPrefix?: string | Buffer;
    socket?: { host?: string; port?: number };
  };
  /** In version 4 with `legacyMode`, the commands that return promises. It throws without that option. */
  readonly v4?: Pick<NodeClient, "sendCommand">;
  sendCommand(command: Command, options: object): Promise<unknown>;
  subscribe(channel: string, listener: (message: Buffer, channel: Buffer) => void, asBuffers: true): Promise<void>;
  unsubscribe(channel: string, listener: (message: Buffer, channel: Buffer) => void, asBuffers: true): Promise<void>;
  duplicate(overrides?: object): NodeClient;
  connect(): Promise<unknown>;
  unref(): void;
  /** From version 5. */
  destroy?(): void;
  disconnect(): Promise<void>;
}

export interface ClusterNode {
  readonly address: string;
  /** Absent, or in version 4 a promise, until the node has been connected to. */
  readonly client?: Partial<NodeClient>;
}

export interface NodeCluster extends EventEmitter {
  readonly isOpen: boolean;
  /** From version 6. */
  readonly _keyPrefix?: string | Buffer;
  readonly masters: readonly ClusterNode[];
  readonly slots: readonly ({ readonly master: ClusterNode } | undefined)[];
  nodeClient(node: ClusterNode): NodeClient | Promise<NodeClient>;
  sendCommand(firstKey: string | undefined, isReadonly: boolean, command: Command): Promise<unknown>;
}

const BULK_STRING = 36;
const SIMPLE_STRING = 43;

/** Version 4 reads `returnBuffers`, and later ones `typeMapping`. The client's own `timeout` would add a timer a call. */
export const AS_BUFFERS = {
  returnBuffers: true,
  typeMapping: { [BULK_STRING]: Buffer, [SIMPLE_STRING]: Buffer },
  timeout: undefined,
};
export const AS_TEXT = { returnBuffers: false, typeMapping: {}, timeout: undefined };
