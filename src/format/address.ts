/** Where a checkpoint's records are. */
export interface Address {
  readonly namespace: string;
  readonly id: string;
}

/** A key for maps and sets of addresses. */
export function addressName({ namespace, id }: Address): string {
  return `${namespace.length}:${namespace}${id}`;
}

export function newestFirst(a: { id: string }, b: { id: string }): number {
  return a.id < b.id ? 1 : a.id > b.id ? -1 : 0;
}
