#!/usr/bin/env node
import { EXIT, reportFailure } from "./failure.js";
import { createProgram } from "./program.js";

// A reader that has seen enough, such as `head`, closes the pipe. `write` in output.ts tells the command.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

try {
  await createProgram().parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error);
}

// A module given to --config or --from may hold connections of its own, which would keep the process alive.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
process.exit(process.exitCode ?? EXIT.ok);
