import type { ConnectionOptions as TlsOptions } from "node:tls";
import { z } from "zod";
import { RedisDeltaError } from "../errors.js";
import type { Topology } from "./options.js";

export interface Address {
  host: string;
  port: number;
}

/** What a URL and the connection options say together. */
export interface Target {
  readonly nodes: Address[];
  readonly topology: Topology;
  readonly username: string | undefined;
  readonly password: string | undefined;
  readonly db: number;
  readonly tls: TlsOptions | undefined;
  /** Only those that the URL gives, by their names in ioredis. */
  readonly tuning: Omit<Parameters, "username" | "password" | "db" | "tls" | "ssl_cert_reqs">;
}

const SCHEME = /^([a-z][a-z\d+.-]{0,19}):\/\//i;
const SHAPE = /^(rediss?|valkeys?):\/\/(?:([^/?#]*)@)?([^/?#@]+)(?:\/(\d*))?(?:\?([^#@]*))?$/i;
const ENCODE = "special characters in a password must be percent-encoded";

const whole = z
  .string()
  .regex(/^\d{1,9}$/)
  .transform(Number);

const PARAMETERS = {
  family: z.enum(["0", "4", "6"]).transform(Number),
  connectTimeout: whole,
  keepAlive: whole,
  noDelay: z.stringbool(),
  connectionName: z.string().regex(/^[!-~]+$/),
  protocol: z.enum(["2", "3"]).transform((text) => (text === "2" ? 2 : 3)),
  db: whole,
  username: z.string(),
  password: z.string(),
  tls: z.stringbool(),
  ssl_cert_reqs: z
    .string()
    .regex(/^(cert_)?(none|required)$/i)
    .transform((text) => /required/i.test(text)),
};
type Parameters = { [Name in keyof typeof PARAMETERS]?: z.output<(typeof PARAMETERS)[Name]> };

/** What other clients call them. */
const ALIASES = new Map([
  ["ssl", "tls"],
  ["name", "connectionName"],
  ["client_name", "connectionName"],
  ["clientName", "connectionName"],
  ["database", "db"],
]);

function badUrl(problem: string, next?: string): RedisDeltaError {
  const shape = "Expected redis://[user:password@]host[:port][,host:port...][/db][?name=value], or rediss:// for TLS";
  return new RedisDeltaError("INVALID_OPTION", `The Redis URL ${problem}. ${next ?? shape}.`);
}

function whyNotAUrl(url: string): RedisDeltaError {
  const scheme = SCHEME.exec(url)?.[1].toLowerCase();
  if (scheme === undefined) return badUrl("is not valid: it does not start with a scheme");
  if (/^(rediss?|valkeys?)$/.test(scheme)) return badUrl(`is not valid (${ENCODE}, and a database is a number)`);
  const hint = scheme.startsWith("http") ? ", which is that of a web console or a REST endpoint" : "";
  return badUrl(`is not valid: it has the scheme ${scheme}://${hint}`);
}

function parseParameters(query: string): Parameters {
  const parameters: Record<string, unknown> = {};
  for (const pair of query.split("&").filter(Boolean)) {
    // What does not look like a parameter may be the end of a password.
    const [, given, text] = /^([\w.-]{1,40})=(.*)$/s.exec(pair) ?? [];
    if (given === undefined) throw badUrl(`has a parameter that is not name=value (${ENCODE})`);
    const name = ALIASES.get(given) ?? given;
    if (!Object.hasOwn(PARAMETERS, name)) {
      const known = `It takes ${Object.keys(PARAMETERS).join(", ")}; timeoutMs and prefix are options`;
      throw badUrl(`has the unknown parameter "${given}"`, known);
    }
    const parsed = PARAMETERS[name as keyof Parameters].safeParse(decode(text));
    if (!parsed.success) throw badUrl(`has a value for the parameter "${given}" that is not valid`);
    parameters[name] = parsed.data;
  }
  return parameters;
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw badUrl(`has a "%" that starts no escape (${ENCODE})`);
  }
}

function parseHost(host: string, defaultPort: number): Address {
  if (!URL.canParse(`redis://${host}`) || host === "") throw badUrl("has a host or port that is not valid");
  const { hostname, port } = new URL(`redis://${host}`);
  return { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port || defaultPort) };
}

function checkTopology({ nodes, db, topology: { cluster, sentinel } }: Target): void {
  if (cluster && sentinel) throw new RedisDeltaError("INVALID_OPTION", "Give either cluster or sentinel, not both.");
  if (cluster && db !== 0) throw badUrl("names a database, and a Cluster has only database 0");
  if (!cluster && !sentinel && nodes.length > 1) {
    throw badUrl(
      "names several hosts, which needs the cluster or sentinel option, or the flag --cluster or --sentinel",
    );
  }
}

/** An error repeats at most the scheme or a parameter's name: in a URL that is not valid, the rest may be a password. */
export function parseTarget(url: unknown, topology: Topology = {}): Target {
  if (typeof url !== "string" || url.trim() === "") throw badUrl("is missing");
  const [, scheme, userInfo = "", hosts, path, query = ""] = SHAPE.exec(url.trim()) ?? [];
  if (!scheme) throw whyNotAUrl(url.trim());
  const nodes = hosts.split(",").map((host) => parseHost(host, topology.sentinel ? 26379 : 6379));
  const { username, password, db, tls, ssl_cert_reqs: verifies, ...tuning } = parseParameters(query);
  const isSecure = /[sy]s$/i.test(scheme);
  if (isSecure && tls === false) throw badUrl(`turns TLS on with ${scheme}:// and off with a parameter`);
  if (path && db !== undefined && Number(path) !== db) throw badUrl("names two different databases");
  const [user, ...secret] = userInfo.split(":");
  const target: Target = {
    nodes,
    topology,
    username: decode(user) || username || undefined,
    password: decode(secret.join(":")) || password || undefined,
    db: db ?? Number(path ?? 0),
    tls:
      topology.tls || isSecure || tls
        ? { ...(verifies === false && { rejectUnauthorized: false }), ...topology.tls }
        : undefined,
    tuning,
  };
  checkTopology(target);
  return target;
}
