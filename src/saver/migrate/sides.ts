import { ForeignReader } from "../../maintenance/migrate/foreign-reader.js";
import type { AnySaver, Reader } from "../../maintenance/migrate/reader.js";
import type { Port } from "./port.js";

/** Registered, so that the ESM and CommonJS copies of this package know each other's savers. */
export const PORT = Symbol.for("langgraph-redis-delta.port");

/** Only a `RedisDeltaSaver` has one. */
export function portOf(saver: AnySaver): Port | undefined {
  return (saver as { [PORT]?: Port })[PORT];
}

export function readerOf(saver: AnySaver, timeoutMs?: number): Reader {
  return portOf(saver) ?? new ForeignReader(saver, timeoutMs);
}
