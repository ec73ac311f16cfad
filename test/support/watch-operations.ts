import { subscribe, unsubscribe } from "node:diagnostics_channel";

const CHANNEL = "langgraph-redis-delta:operation";

/** What the savers of this process report while `work` runs. */
export async function watchOperations(work: () => Promise<unknown>) {
  const operations: any[] = [];
  const record = (operation: unknown) => void operations.push(operation);
  subscribe(CHANNEL, record);
  try {
    await work();
  } finally {
    unsubscribe(CHANNEL, record);
  }
  const sum = (field: string) => operations.reduce((total, operation) => total + operation[field], 0);
  return { operations, roundTrips: sum("roundTrips"), sent: sum("bytesSent"), received: sum("bytesReceived") };
}

/** What the writes that `work` makes send and receive. A seal runs beside them, and sends what it has packed. */
export async function writeTraffic(work: () => Promise<unknown>) {
  const writes = (await watchOperations(work)).operations.filter(({ operation }) => operation.startsWith("put"));
  const sum = (field: string) => writes.reduce((total, operation) => total + operation[field], 0);
  return { sent: sum("bytesSent"), received: sum("bytesReceived") };
}
