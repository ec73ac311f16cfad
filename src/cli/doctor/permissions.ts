import { randomUUID } from "node:crypto";
import { messageOf } from "../../errors.js";
import { ThreadKeys } from "../../format/keys.js";
import { type Finding, finding } from "./finding.js";

/** Resolves to the reply, or to the error that the server answered with. */
export type Ask = (command: string, ...args: string[]) => Promise<unknown>;

/**
 * Each command that the package sends or its scripts call, but for `SELECT` and `INFO`, whose refusal shows elsewhere.
 * Redis checks permission before it runs one, and with these arguments, on a key `K` that does not exist, none can write.
 */
const PROBES = [
  "EVAL return 1 K",
  `EVALSHA ${"0".repeat(40)} 1 K`,
  "EXISTS K",
  "GET K",
  "HDEL K f",
  "HGET K f",
  "HGETALL K",
  "HKEYS K",
  "HLEN K",
  "HMGET K f",
  "HSET K f v odd",
  "PERSIST K",
  "PEXPIRE K 1",
  "PEXPIREAT K 1",
  "PING",
  "PTTL K",
  "RENAME K K",
  "SCAN 0 COUNT 1",
  "SET K v XX",
  "TIME",
  "UNLINK K",
  "XADD K NOMKSTREAM * f v",
  "XLEN K",
  "XRANGE K - +",
  "XTRIM K MAXLEN 0",
  "ZADD K XX 0 m",
  "ZCARD K",
  "ZCOUNT K 0 0",
  "ZLEXCOUNT K - +",
  "ZRANGEBYLEX K - +",
  "ZREM K m",
  "ZREMRANGEBYLEX K - +",
  "ZREVRANGE K 0 0",
  "ZREVRANGEBYLEX K + -",
  "ZSCORE K m",
];

/** What only some applications miss, by who they are. */
const OPTIONAL_PROBES = {
  "threads with an owner": ["ZSCAN K 0"],
  runs: ["HSCAN K 0", "ZRANGEBYSCORE K 0 0"],
  "runs and those who wait for a thread": ["PUBLISH K m", "SUBSCRIBE K", "UNSUBSCRIBE K"],
};

const KEY_DENIED = /^NOPERM .*access .*\bkeys?\b/;
const CHANNEL_DENIED = /^NOPERM .*access .*\bchannels?\b/;
const COMMAND_DENIED = /^(NOPERM|ERR unknown command)/;

/** The ACL rules that the user lacks for `probes`. */
async function lacking(ask: Ask, prefix: string, probes: readonly string[]): Promise<string[]> {
  const key = new ThreadKeys(prefix, randomUUID()).meta;
  const pattern = `${prefix.replace(/[\\*?[\]]/g, "\\$&")}:*`;
  const rules: string[] = [];
  for (const [command, ...args] of probes.map((probe) => probe.split(" "))) {
    const reply = await ask(command, ...args.map((arg) => (arg === "K" ? key : arg)));
    const refusal = reply instanceof Error ? messageOf(reply) : "";
    if (KEY_DENIED.test(refusal)) rules.push(`~${pattern}`);
    else if (CHANNEL_DENIED.test(refusal)) rules.push(`&${pattern}`);
    else if (COMMAND_DENIED.test(refusal))
      rules.push(command === "CLUSTER" ? "+cluster|nodes" : `+${command.toLowerCase()}`);
  }
  return rules;
}

export async function checkPermissions(
  ask: Ask,
  prefix: string,
  isCluster: boolean,
  minReplicas: number,
): Promise<Finding> {
  const probes = [...PROBES, ...(isCluster ? ["CLUSTER NODES"] : []), ...(minReplicas > 0 ? ["WAIT 0 1"] : [])];
  const needed = await lacking(ask, prefix, probes);
  const [rules, hindered] = [new Set(needed), [] as string[]];
  for (const [who, optional] of Object.entries(OPTIONAL_PROBES)) {
    const own = await lacking(ask, prefix, optional);
    if (own.length > 0) hindered.push(who);
    for (const rule of own) rules.add(rule);
  }
  if (rules.size === 0) return finding("permissions", "ok", "every command that the saver, the store and runs need");
  const advice = `Add to the user's ACL: ${[...rules].join(" ")}`;
  return needed.length > 0
    ? finding("permissions", "fail", "the server refuses commands or keys that the saver needs", advice)
    : finding("permissions", "warn", `the server refuses what is needed only by ${hindered.join("; ")}`, advice);
}
