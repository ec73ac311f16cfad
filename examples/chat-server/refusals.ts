import { HTTPException } from "hono/http-exception";
import type { ErrorCode } from "langgraph-redis-delta";

export const codeOf = (error: unknown): ErrorCode | undefined => (error as { code?: ErrorCode } | undefined)?.code;

export const invalid = (message: string): HTTPException => new HTTPException(400, { message });
export const conflict = (message: string): HTTPException => new HTTPException(409, { message });
export const busy = (): HTTPException => conflict("An answer is under way. Wait for it, or stop it.");

/** Another user's conversation looks the same as one that does not exist. */
export const notFound = (what = "conversation"): HTTPException =>
  new HTTPException(404, { message: `There is no such ${what}.` });

/** What to tell the client. An error that is not the client's doing is logged, and its text stays on the server. */
export function refusalFor(error: unknown): HTTPException {
  if (error instanceof HTTPException) return error;
  switch (codeOf(error)) {
    case "INVALID_ARGUMENT":
    case "LIMIT_EXCEEDED":
      return invalid((error as Error).message);
    case "THREAD_NOT_FOUND":
    case "THREAD_ERASED":
    case "WRONG_OWNER":
      return notFound();
    case "RUN_NOT_FOUND":
      return notFound("conversation or run");
    case "THREAD_BUSY":
    case "LOCK_TIMEOUT":
      return busy();
    default:
      console.error(error);
      return new HTTPException(500, { message: "The server failed. Try again." });
  }
}
