import { type Command, Option } from "commander";
import { usageError } from "./failure.js";
import { parseCount, parseDuration, parseOwner } from "./parsers.js";
import { namedOrAll, oneChoice, runs } from "./subcommand.js";

// The arguments and flags of each subcommand. What it does is in commands/, which is loaded only to run it.

const namespace = (): Option =>
  new Option("--namespace <ns>", "a subgraph's namespace, as history prints it").default("", "the root graph");
const owner = (description: string): Option => new Option("--owner <id>", description).argParser(parseOwner);
const ttl = (): Option =>
  new Option("--ttl <duration>", "the TTL of threads without their own (default: none)").argParser(parseDuration);

export function addLooking(program: Command): void {
  const sort = new Option("--sort <order>", "size and checkpoints put the largest first, time (or updated) the latest");
  runs(
    program
      .command("threads")
      .description("list threads with their size, checkpoints, last write and TTL")
      .addOption(owner("only the threads of this owner"))
      .option("--match <pattern>", "only ids that fit whole: * is any text, ? is one character, \\ escapes")
      .option("--idle <duration>", "only those with no write for this long, such as 30d", parseDuration)
      .addOption(sort.choices(["id", "size", "checkpoints", "time", "updated", "none"]).default("id"))
      .option("--limit <n>", "only the first n", parseCount),
    () => import("./commands/threads.js"),
  );
  runs(
    program
      .command("stats")
      .description("show where a thread's bytes are, by channel")
      .argument("<thread>", "thread id"),
    () => import("./commands/stats.js"),
  );
  runs(
    program
      .command("history")
      .description("draw a thread's checkpoints and forks as a tree")
      .argument("<thread>", "thread id")
      .addOption(namespace())
      .option("--limit <n>", "only the newest n checkpoints", parseCount),
    () => import("./commands/history.js"),
  );
  runs(
    program
      .command("show")
      .description("print the state at a checkpoint, or what it changed")
      .argument("<thread>", "thread id")
      .argument("[checkpoint]", "checkpoint id (default: the latest)")
      .option("--changes", "only what differs from its parent")
      .option("--channel <name>", "only this channel; may be repeated", (one, all?: string[]) => [...(all ?? []), one])
      .option("--full", "print large values whole, as --json does")
      .option("--internal", "also LangGraph's own channels, such as branch:to:*")
      .addOption(namespace()),
    () => import("./commands/show.js"),
  );
  runs(
    program
      .command("verify")
      .description("check every link and payload of threads")
      .argument("[threads...]", "thread ids (default: every thread)"),
    () => import("./commands/verify.js"),
  );
  runs(
    program
      .command("doctor")
      .description("check the server's settings, permissions and the worker")
      .option("--queue-url <url>", "the worker's queue, if it is on another Redis"),
    () => import("./commands/doctor.js"),
  );
}

export function addTransferring(program: Command): void {
  runs(
    program
      .command("export")
      .description("write threads to standard output as JSON Lines")
      .argument("[threads...]", "thread ids")
      .option("--all", "every thread under the prefix")
      .addOption(owner("every thread of this owner"))
      .option("--readable", "only each thread's latest state and info, as plain JSON that cannot be imported")
      .hook("preAction", oneChoice("Either name threads or give --all, or --owner for one owner's.")),
    () => import("./commands/export.js"),
  );
  runs(
    program
      .command("import")
      .description("read an export, under any prefix")
      .argument("<file>", "an export, or - for standard input")
      .addOption(new Option("--overwrite", "replace threads that exist").conflicts("skipExisting"))
      .option("--skip-existing", "pass over threads that exist, as when running it again")
      .option("--dry-run", "check the file and write nothing")
      .addOption(ttl()),
    () => import("./commands/import.js"),
  );
  runs(
    program
      .command("migrate")
      .description("copy threads in from another saver, or out to one")
      .argument("[threads...]", "thread ids (default: every thread)")
      .addOption(new Option("--from <module>", "a module that exports the saver to copy from").conflicts("to"))
      .addOption(
        new Option("--to <module>", "a module that exports the saver to copy to").conflicts(["markMoved", "ttl"]),
      )
      .option("--overwrite", "replace what the target holds, even if it is newer")
      .option("--accept-loss", "copy values that the target's serde would change")
      .option("--mark-moved", "leave the migration status that migrateFrom needs")
      .addOption(ttl())
      .hook("preAction", (command) => {
        const { from, to } = command.opts();
        if ((from ?? to) === undefined) throw usageError("Give --from <module> to copy into Redis, or --to <module>.");
      }),
    () => import("./commands/migrate.js"),
  );
}

export function addMaintaining(program: Command): void {
  runs(
    namedOrAll(program.command("compact").description("compress threads; every checkpoint stays readable")),
    () => import("./commands/compact.js"),
  );
  runs(
    namedOrAll(program.command("prune").description("remove old checkpoints for good; the latest always stays"))
      .option("--keep-last <n>", "keep the newest n checkpoints", parseCount)
      .option("--keep-turns <n>", "keep the newest n turns; a turn is one run of the graph", parseCount)
      .option("--older-than <duration>", "remove only those older than this, such as 30d", parseDuration)
      .option("--dry-run", "report what would go, and change nothing")
      .hook("preAction", (command) => {
        const { keepLast, keepTurns, olderThan } = command.opts();
        if ((keepLast ?? keepTurns ?? olderThan) === undefined) {
          throw usageError("Give --keep-last, --keep-turns or --older-than.");
        }
      }),
    () => import("./commands/prune.js"),
  );
  runs(
    program
      .command("rewrite")
      .description("store threads again through the serde of --config, or correct their text")
      .argument("[threads...]", "thread ids")
      .option("--all", "every thread under the prefix")
      .addOption(owner("every thread of this owner"))
      .option("--text <module>", "a module that exports `text`, a function that maps each string")
      .option("--accept-loss", "let the serde change values that were stored without it")
      .option("--dry-run", "report what it would do, and change nothing")
      .hook("preAction", oneChoice("Either name threads or give --all, or --owner for one owner's.")),
    () => import("./commands/rewrite.js"),
  );
  runs(
    namedOrAll(
      program.command("offload").description("move threads to --offload-url; their next use brings them back"),
    ).option("--idle <duration>", "only those not written or brought back for this long, such as 7d", parseDuration),
    () => import("./commands/offload.js"),
  );
  runs(
    program
      .command("collect")
      .description("remove the objects at --offload-url that no thread and no recent backup needs")
      .option("--force", "also those that another Redis may be using"),
    async () => ({ run: (await import("./commands/offload.js")).collect }),
  );
  runs(
    program
      .command("delete")
      .description("delete threads for good, damaged ones too")
      .argument("[threads...]", "thread ids")
      .addOption(owner("erase every thread of this owner, as with --final"))
      .option("--final", "also refuse the writes of runs in progress")
      .hook("preAction", oneChoice("Either name threads or give --owner.")),
    () => import("./commands/delete.js"),
  );
  runs(
    program.command("reindex").description("rebuild the indexes of owners' threads from the threads"),
    () => import("./commands/reindex.js"),
  );
}
