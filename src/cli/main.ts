#!/usr/bin/env node
import { EXIT, reportFailure } from "./failure.js";
import { tell } from "./output.js";
import { createProgram } from "./program.js";

// A reader that has seen enough, such as `head`, closes the pipe. `write` in output.ts tells the command.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

// Node would print the error's properties too, and a database client's can hold its password.
process.on("uncaughtException", (error: unknown) => {
  tell(`error: ${(error instanceof Error && error.stack) || String(error)}`);
  process.exit(EXIT.failed);
});

try {
  await createProgram().parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error);
}

// A module given to --config or --from may hold connections of its own, which would keep the process alive.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
process.exit(process.exitCode ?? EXIT.ok);
