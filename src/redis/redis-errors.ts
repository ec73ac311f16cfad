import { errorMonitor, type EventEmitter } from "node:events";
import { damaged, isError, messageOf, RedisDeltaError } from "../errors.js";
import { type Driver, requestBytes } from "./driver.js";
import type { Operation } from "./operation.js";
import type { Wait } from "./watchdog.js";

/** Replies that mean "not now": a restart, a failover, a slot on the move, another client's long script. */
const PASSING_CODE =
  /(^|: +-)(TRYAGAIN|CLUSTERDOWN|LOADING|READONLY|MASTERDOWN|BUSY|NOREPLICAS|UNBLOCKED|MOVED|ASK|NOSCRIPT)\b/;
const PASSING_TEXT = /non local key|cluster is down|WAIT cannot be used with replica/;
/** Redis 6.2 wraps the errors of a script's commands, so a code may also follow ": -". */
const FULL = /(^|: +-)OOM\b/;
const WRONG_TYPE = /\bWRONGTYPE\b/;
/** Redis does not even read a long command from a client that has not signed in. */
const SIGNED_OUT = /\b(NOAUTH|WRONGPASS)\b|Protocol error: unauthenticated/;
const DENIED = /\bNOPERM\b|ACL failure|The user executing the script|without any password configured/;
const TOO_LARGE =
  /Protocol error: (invalid (multi)?bulk length|too big)|proto-max-bulk-len|request size|(request|value) (is )?too (big|large)/i;
const CAPS = "proto-max-bulk-len and client-query-buffer-limit, or the host's cap on a request";
const ECHOED_ARGUMENTS = /,? with args beginning with.*/s;

/** ioredis hangs the failed command on its errors, and Redis may echo it. It may be an `AUTH` or a conversation. */
export function withoutCommand(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  const fields = error as { command?: unknown; lastNodeError?: unknown; previousErrors?: unknown };
  delete fields.command;
  delete fields.previousErrors;
  withoutCommand(fields.lastNodeError);
  if (ECHOED_ARGUMENTS.test(error.message)) {
    const message = error.message.replace(ECHOED_ARGUMENTS, "");
    Object.defineProperties(error, { message: { value: message }, stack: { value: `${error.name}: ${message}` } });
  }
  return error;
}

export function isReply(error: unknown): boolean {
  return error instanceof Error && error.name === "ReplyError";
}

export function saverClosed(): RedisDeltaError {
  return new RedisDeltaError("SAVER_CLOSED", "The saver was used after end().");
}

export function oneNodeOfCluster(cause?: unknown): RedisDeltaError {
  const next = "Connect with the cluster option, the flag --cluster or a Cluster client.";
  return new RedisDeltaError("CONNECTION_FAILED", `The server is one node of a Redis Cluster. ${next}`, { cause });
}

/** The error to reject with, or nothing when trying again may help. */
export function lastingError(error: unknown, isCluster = false): RedisDeltaError | undefined {
  if (isError(error)) return error;
  const details = { cause: withoutCommand(error) };
  const text = messageOf(error);
  if (DENIED.test(text) || SIGNED_OUT.test(text)) {
    const next = "Check the user name, the password and the user's ACL.";
    return new RedisDeltaError("ACCESS_DENIED", `Redis refused access: ${text.replace(/\.$/, "")}. ${next}`, details);
  }
  if (!isReply(error)) return undefined;
  if (!isCluster && text.startsWith("MOVED ")) return oneNodeOfCluster(error);
  if (PASSING_CODE.test(text) || PASSING_TEXT.test(text)) return undefined;
  if (FULL.test(text)) {
    const next = "Raise maxmemory, or free space with prune() or deleteThread().";
    return new RedisDeltaError("OUT_OF_MEMORY", `Redis is at maxmemory, and nothing was written. ${next}`, details);
  }
  if (TOO_LARGE.test(text)) {
    const problem = `Redis refuses a request for its size: it answered "${text}"`;
    return new RedisDeltaError("LIMIT_EXCEEDED", `${problem}. Store a smaller value, or raise ${CAPS}.`, details);
  }
  if (WRONG_TYPE.test(text)) return damaged("another program has put a value of its own at one of the keys", error);
  return new RedisDeltaError("REDIS_ERROR", `Redis answered: ${text}`, details);
}

/** A host may keep a connection open after its token has expired. */
export function isSignedOut(error: unknown): boolean {
  return isReply(error) && SIGNED_OUT.test(messageOf(error));
}

export function lacksReplicas(error: unknown): boolean {
  return isReply(error) && /\bNOREPLICAS\b/.test(messageOf(error));
}

export function isFromReplica(error: unknown): boolean {
  return /\bREADONLY\b|WAIT cannot be used with replica/.test(messageOf(error));
}

export function timedOut({ name, timeoutMs }: Operation, driver: Driver, wait: Wait | undefined): RedisDeltaError {
  const cause = (driver.ready ? undefined : driver.outage) ?? wait?.lastError;
  const denied = lastingError(cause, driver.isCluster);
  if (denied?.code === "ACCESS_DENIED") return denied;
  const silence = driver.ready ? "no answer" : "not connected";
  const seen = cause === undefined ? silence : `last error: ${reasonOf(cause)}`;
  const next = isFromReplica(cause)
    ? "The server is a replica, which may be out of date. Connect to its primary."
    : "A write may still land, whole. Check that Redis is up, or raise timeoutMs.";
  const size = wait?.wasLargeAndCut
    ? ` The connection closed on a request of ${requestBytes(wait.input)} bytes, so check ${CAPS}.`
    : "";
  const problem = `Redis did not complete ${name} within ${timeoutMs} ms (${seen}). ${next}${size}`;
  return new RedisDeltaError("TIMEOUT", problem, { cause });
}

/** A failed connection to a name with several addresses has a code and no message. */
export function reasonOf(error: unknown): string {
  return messageOf(withoutCommand(error)) || String((error as { code?: unknown }).code);
}

const outages = new WeakMap<EventEmitter, { reason?: unknown }>();

/**
 * Why a client has failed to connect since it was last ready, which it tells only in events. Listening starts
 * with the first call, and leaves the handling of `error` events to the client's owner.
 */
export function outageOf(client: EventEmitter): unknown {
  if (!outages.has(client)) {
    const outage: { reason?: unknown } = {};
    const note = (error: Error & { lastNodeError?: unknown }): void => {
      outage.reason = error.name === "ClusterAllFailedError" ? (error.lastNodeError ?? outage.reason) : error;
    };
    client.on(errorMonitor, note).on("node error", note).on("node-error", note);
    client.on("ready", () => delete outage.reason);
    outages.set(client, outage);
  }
  return outages.get(client)!.reason;
}
