import { createRequire } from "node:module";
import { Command } from "commander";
import { addWorker } from "./commands/worker.js";
import { refuseMistypedFlags } from "./mistyped-flags.js";
import { addRuns } from "./runs/subcommands.js";
import { addStore } from "./store/subcommands.js";
import { addLooking, addMaintaining, addTransferring } from "./subcommands.js";
import { escapeLines, withoutPasswords } from "./text.js";

const { version } = createRequire(import.meta.url)("langgraph-redis-delta/package.json") as { version: string };

export function createProgram(): Command {
  const program = new Command("langgraph-redis-delta")
    .description("Inspect, transfer and maintain the threads that RedisDeltaSaver stores.")
    .version(version, "-V, --version", "print the version")
    .helpOption("-h, --help", "show this help, or a command's")
    .helpCommand(false)
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .addHelpText("after", "\nExample:\n  langgraph-redis-delta threads --url redis://localhost:6379 --sort size")
    .hook("preAction", (_, command) => refuseMistypedFlags(command, process.argv))
    .exitOverride()
    .showHelpAfterError("Add --help to see the usage.")
    .configureOutput({
      // Commander repeats what it did not understand, and the value of a mistyped flag may be a password.
      outputError: (text, write) =>
        write(escapeLines(withoutPasswords(text.replace(/(unknown option '(?:--[^=']*=|-\w))[^]+'/, "$1…'")))),
    });
  addLooking(program.commandsGroup("Look:"));
  addTransferring(program.commandsGroup("Transfer:"));
  addMaintaining(program.commandsGroup("Maintain:"));
  addWorker(program);
  addRuns(program.commandsGroup("Runs:"));
  addStore(program.commandsGroup("Long-term memory:"));
  return program;
}
