import type { MemorySaver } from "@langchain/langgraph-checkpoint";

function bytesIn(value: unknown): number {
  if (value instanceof Uint8Array) return value.byteLength;
  if (typeof value !== "object" || value === null) return 0;
  return Object.values(value).reduce((sum: number, child) => sum + bytesIn(child), 0);
}

/** The serialized bytes alone, without the keys and objects that hold them. */
export function storedBytes({ storage, writes }: MemorySaver): number {
  return bytesIn([storage, writes]);
}
