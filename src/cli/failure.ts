import { CommanderError } from "commander";
import { type ErrorCode, isError, messageOf, RedisDeltaError } from "../errors.js";
import { tell } from "./output.js";
import { withoutPasswords } from "./text.js";

export const EXIT = { ok: 0, failed: 1, usage: 2, notFound: 3, unreachable: 4 } as const;

const EXIT_OF: Partial<Record<ErrorCode, number>> = {
  INVALID_OPTION: EXIT.usage,
  INVALID_ARGUMENT: EXIT.usage,
  THREAD_NOT_FOUND: EXIT.notFound,
  RUN_NOT_FOUND: EXIT.notFound,
  CONNECTION_FAILED: EXIT.unreachable,
  ACCESS_DENIED: EXIT.unreachable,
  TIMEOUT: EXIT.unreachable,
  OBJECT_STORE_FAILED: EXIT.unreachable,
};

/** The library's advice names its methods and options. This says what they are on the command line. */
const ADVICE: Partial<Record<ErrorCode, string>> = {
  DATA_DAMAGED: "`verify` checks a thread, and `delete` removes it.",
  THREAD_TORN: "`delete` removes the thread.",
  OBJECT_MISSING: "check --offload-url; `delete` removes the thread.",
  OBJECT_DAMAGED: "`delete` removes the thread.",
  OUT_OF_MEMORY: "`prune` and `delete` free space.",
  SERDE_REQUIRED: "give --config a module that exports the same serde.",
  THREAD_OFFLOADED: "give --offload-url.",
  THREAD_EXISTS: "--overwrite replaces the thread, and `import --skip-existing` passes it over.",
  CANNOT_MIGRATE: "--accept-loss stands for acceptLoss.",
  TIMEOUT: "--timeout stands for timeoutMs.",
};

/** The command line is at fault. */
export function usageError(message: string, cause?: unknown): RedisDeltaError {
  return new RedisDeltaError("INVALID_OPTION", message, { cause });
}

export function exitCodeOf(error: unknown): number {
  return (isError(error) ? EXIT_OF[error.code] : undefined) ?? EXIT.failed;
}

function withAdvice(text: string, code: ErrorCode): string {
  return ADVICE[code] ? `${text} On the command line, ${ADVICE[code]}` : text;
}

export function explain(error: unknown): string {
  return isError(error)
    ? withAdvice(error.reason, error.code) + error.message.slice(error.reason.length)
    : messageOf(error);
}

/** An error as `--json` prints it. */
export function errorJson(error: unknown): { code: string; message: string } {
  const [code, message] = isError(error)
    ? [error.code, withAdvice(error.reason, error.code)]
    : ["UNKNOWN", messageOf(error)];
  return { code, message: withoutPasswords(message) };
}

/** Sets the exit code of a command that goes on. A failure outranks a thread that was not found. */
export function willExitWith(code: number): void {
  if (process.exitCode !== EXIT.failed) process.exitCode = code;
}

/** Prints why the command failed, and returns its exit code. */
export function reportFailure(error: unknown): number {
  // Commander has printed its own.
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  tell(`error: ${explain(error)}`);
  return exitCodeOf(error);
}
