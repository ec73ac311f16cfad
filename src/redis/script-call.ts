import { createHash } from "node:crypto";
import { messageOf } from "../errors.js";
import type { Driver, ScriptInput, Trace } from "./driver.js";
import { SCRIPTS } from "./scripts.generated.js";

export type ScriptName = keyof typeof SCRIPTS;

export interface ScriptCall extends ScriptInput {
  readonly script: ScriptName;
  /** Whether the call counts as done only once `minReplicas` hold it. */
  readonly replicate?: boolean | undefined;
  /** Whether the caller can do without the write, and so does not wait for a primary to have enough replicas again. */
  readonly isOptional?: boolean | undefined;
}

const START_OVER = /^NOSCRIPT|not allowed from read-only scripts/;
const NOT_AS_READER = /^NOPERM|unknown command|not allowed from read-only scripts/;

const digests: Partial<Record<ScriptName, string>> = {};

/** A client's first call of a script carries its text, so that a server which lacks it costs no second round trip. */
export function send(driver: Driver, call: ScriptCall, trace?: Trace): Promise<unknown> {
  const { script } = call;
  const verb = driver.verbs.get(script);
  if (verb) return driver.evaluate(verb, digests[script]!, call, trace);
  digests[script] ??= createHash("sha1").update(SCRIPTS[script]).digest("hex");
  driver.verbs.set(script, "evalsha");
  return driver.evaluate("eval", SCRIPTS[script], call, trace);
}

/** Sends a call in another form if that may mend `error`, and otherwise rejects with it. */
export function resend(driver: Driver, call: ScriptCall, error: unknown, trace?: Trace): Promise<unknown> {
  if (!START_OVER.test(messageOf(error))) return sendAsReader(driver, call, error, trace);
  driver.verbs.delete(call.script);
  return send(driver, call, trace).catch((next: unknown) => sendAsReader(driver, call, next, trace));
}

export function evaluate(driver: Driver, call: ScriptCall, trace?: Trace): Promise<unknown> {
  return send(driver, call, trace).catch((error: unknown) => resend(driver, call, error, trace));
}

/** Redis takes any `EVAL` for a write to its keys, and so refuses it to a user with `%R~` keys. */
async function sendAsReader(driver: Driver, call: ScriptCall, refusal: unknown, trace?: Trace): Promise<unknown> {
  if (!messageOf(refusal).startsWith("NOPERM")) throw refusal;
  const reply = await driver.evaluate("eval_ro", SCRIPTS[call.script], call, trace).catch((error: unknown) => {
    throw NOT_AS_READER.test(messageOf(error)) ? refusal : error;
  });
  driver.verbs.set(call.script, "evalsha_ro");
  return reply;
}
