import { createRequire } from "node:module";
import { Command } from "commander";
import { addWorker } from "./commands/worker.js";
import { escapeLines, withoutPasswords } from "./text.js";

const { version } = createRequire(import.meta.url)("langgraph-redis-delta/package.json") as { version: string };

/** Each adds one subcommand, and imports what it needs to run only when it runs, so that `--help` is quick. */
const SUBCOMMANDS: ((program: Command) => void)[] = [addWorker];

export function createProgram(): Command {
  const program = new Command("langgraph-redis-delta")
    .description("Look inside, move and maintain the LangGraph threads that RedisDeltaSaver stores.")
    .version(version)
    .exitOverride()
    .showHelpAfterError("Add --help to see the usage.")
    .configureOutput({
      // Commander repeats what it did not understand, and the value of a mistyped flag may be a password.
      outputError: (text, write) =>
        write(escapeLines(withoutPasswords(text.replace(/(unknown option '(?:--[^=']*=|-\w))[^]+'/, "$1…'")))),
    });
  for (const add of SUBCOMMANDS) add(program);
  return program;
}
