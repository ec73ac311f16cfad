// Before 1.5, LangGraph awaits a run's writes only when the run ends. A write that is refused earlier is meanwhile an
// unhandled rejection, on promises that no saver can reach. Node would end the process for a user's double click.
import * as langgraph from "@langchain/langgraph";
import { optionalExport } from "../langgraph.js";

/** The listener's errors. The ESM and CommonJS builds must share one listener, or each would take the other for the application's. */
const FAILURES = Symbol.for("langgraph-redis-delta.failedWrites");
type Listener = NodeJS.UnhandledRejectionListener & { [FAILURES]: WeakSet<object> };

/** LangGraph has no export for its version. This one came after it began to handle its writes' rejections. */
const handlesRejections = optionalExport(langgraph, "UnknownInterruptError") !== undefined;

function listen(): Listener {
  const failures = new WeakSet<object>();
  const listener = (reason: unknown): void => {
    if (failures.has(reason as object) || process.listenerCount("unhandledRejection") > 1) return;
    // Any other rejection goes back to Node, to be treated as if nobody had listened.
    process.off("unhandledRejection", listener);
    void Promise.reject(reason);
  };
  process.on("unhandledRejection", listener);
  return Object.assign(listener, { [FAILURES]: failures });
}

function excuse(error: unknown): never {
  const listener = process.listeners("unhandledRejection").find((one): one is Listener => FAILURES in one) ?? listen();
  if (error instanceof Object) listener[FAILURES].add(error);
  throw error;
}

/** Passes on the outcome of a run's write. If it fails, the run rejects and the process lives. */
export function survivable<Result>(written: Promise<Result>): Promise<Result> {
  return handlesRejections ? written : written.catch(excuse);
}
