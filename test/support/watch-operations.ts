import { subscribe, unsubscribe } from "node:diagnostics_channel";

const CHANNEL = "langgraph-redis-delta:operation";

function totalsOf(operations: any[]) {
  const sum = (field: string) => operations.reduce((total, operation) => total + operation[field], 0);
  return { operations, roundTrips: sum("roundTrips"), sent: sum("bytesSent"), received: sum("bytesReceived") };
}

/** What the savers of this process report while `work` runs, with their seals. */
export async function watchWithSeals(work: () => Promise<unknown>) {
  const operations: any[] = [];
  const record = (operation: unknown) => void operations.push(operation);
  subscribe(CHANNEL, record);
  try {
    await work();
  } finally {
    unsubscribe(CHANNEL, record);
  }
  return totalsOf(operations);
}

/** What the calls that end while `work` runs report. Seals are left out, since any saver may start one at any time. */
export async function watchOperations(work: () => Promise<unknown>) {
  return totalsOf((await watchWithSeals(work)).operations.filter(({ operation }) => operation !== "seal"));
}

/** What the writes that `work` makes send and receive. */
export async function writeTraffic(work: () => Promise<unknown>) {
  return totalsOf((await watchOperations(work)).operations.filter(({ operation }) => operation.startsWith("put")));
}
