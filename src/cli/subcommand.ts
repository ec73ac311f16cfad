import type { Command } from "commander";
import { usageError } from "./failure.js";
import { type SharedFlags, withSharedFlags } from "./flags.js";
import type { Session } from "./session.js";

type Run<Args, Flags> = (session: Session, args: Args, flags: Flags) => Promise<void>;

/** Gives `command` the shared flags and an action: connect, and `run` what `load` imports. */
export function runs<Args extends unknown[], Flags>(
  command: Command,
  load: () => Promise<{ run: Run<Args, Flags> }>,
): void {
  withSharedFlags(command).action(async () => {
    const flags = command.opts<SharedFlags>();
    const [{ openSession }, { run }] = await Promise.all([import("./session.js"), load()]);
    await run(await openSession(flags), command.processedArgs as Args, flags as Flags);
  });
}

/** For work on many threads, where naming none must not mean all. */
export function namedOrAll(command: Command): Command {
  return command
    .argument("[threads...]", "thread ids")
    .option("--all", "every thread under the prefix")
    .hook("preAction", ({ args }) => {
      if (args.length > 0 === Boolean(command.opts().all)) throw usageError("Either name threads or give --all.");
    });
}
