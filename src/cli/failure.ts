import { CommanderError } from "commander";
import { type ErrorCode, isError, messageOf, RedisDeltaError } from "../errors.js";
import { tell } from "./output.js";

export const EXIT = { ok: 0, failed: 1, usage: 2, notFound: 3, unreachable: 4 } as const;

const EXIT_OF: Partial<Record<ErrorCode, number>> = {
  INVALID_OPTION: EXIT.usage,
  INVALID_ARGUMENT: EXIT.usage,
  THREAD_NOT_FOUND: EXIT.notFound,
  CONNECTION_FAILED: EXIT.unreachable,
  ACCESS_DENIED: EXIT.unreachable,
  TIMEOUT: EXIT.unreachable,
};

/** The command line is at fault. */
export function usageError(message: string, cause?: unknown): RedisDeltaError {
  return new RedisDeltaError("INVALID_OPTION", message, { cause });
}

export function exitCodeOf(error: unknown): number {
  return (isError(error) ? EXIT_OF[error.code] : undefined) ?? EXIT.failed;
}

/** Prints why the command failed, and returns its exit code. */
export function reportFailure(error: unknown): number {
  // Commander has printed its own.
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  if ((error as NodeJS.ErrnoException | undefined)?.code === "EPIPE") return Number(process.exitCode ?? EXIT.ok);
  tell(`error: ${messageOf(error)}`);
  return exitCodeOf(error);
}
