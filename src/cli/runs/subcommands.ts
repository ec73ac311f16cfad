import { type Command, Option } from "commander";
import { RUN_STATUSES } from "../../runs/run.js";
import { parseCount, parseOwner } from "../parsers.js";
import { runs } from "../subcommand.js";

/** The `runs` subcommands. They need no queue: a cancel is stored with its thread. */
export function addRuns(program: Command): void {
  const group = program.command("runs").description("list and cancel runs");
  runs(
    group
      .command("list")
      .description("list each thread's latest run, by status and then newest first")
      .addOption(new Option("--status <statuses...>", "only these (default: all)").choices(RUN_STATUSES))
      .option("--owner <id>", "only the threads of this owner", parseOwner)
      .option("--limit <n>", "only the first n", parseCount),
    () => import("./list.js"),
  );
  runs(
    group
      .command("cancel")
      .description("cancel a run, or all of a thread's that have not ended")
      .argument("<thread>", "thread id")
      .argument("[run]", "run id")
      .option("--rollback", "also remove what it has stored"),
    () => import("./cancel.js"),
  );
}
