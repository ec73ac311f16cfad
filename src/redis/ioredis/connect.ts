import { RedisDeltaError } from "../../errors.js";
import type { Topology } from "../options.js";
import { lastingError, outageOf, reasonOf, withoutCommand } from "../redis-errors.js";
import { parseTarget } from "../url.js";
import { inTime } from "../within.js";
import { type Client, clientFor } from "./client.js";
import { Dialer } from "./dialer.js";

const BAD_TLS = /CERT|UNABLE_TO_VERIFY|^ERR_SSL_/;
/** A server that speaks TLS when we do not, or the reverse, hangs up or says nothing. */
const MAY_BE_TLS = /^(TIMEOUT|ECONNRESET|EPIPE|ERR_SSL_WRONG_VERSION_NUMBER|ERR_SSL_PACKET_LENGTH_TOO_LONG|)$/;

/** A failure to connect that may pass with no change of settings. */
export class Unreachable extends RedisDeltaError {}

/** Connects a new client, or disconnects it for good and rejects with the first error that it reports. */
export async function connectOnce(client: Client, timeoutMs: number): Promise<void> {
  outageOf(client);
  // This catches a database that cannot be selected, after which the client would carry on in database 0.
  // The listener stays: later failures reach callers through their calls, and ioredis would print unheard ones.
  const ready = new Promise((resolve, reject) => void client.on("error", reject).connect().then(resolve, reject));
  try {
    await inTime(timeoutMs, ready);
  } catch (error) {
    const reported = withoutCommand(outageOf(client) ?? error);
    if (client.status !== "end") client.disconnect();
    throw reported;
  }
}

/** As `connectOnce`, with an error that names the place and the cause. */
export async function connectOrExplain(client: Client, dialer: Dialer, timeoutMs: number): Promise<void> {
  dialer.socketFailure = undefined;
  try {
    await connectOnce(client, timeoutMs);
  } catch (error) {
    const lasting = lastingError(error);
    if (lasting?.code === "ACCESS_DENIED") throw lasting;
    const isRefused = lasting?.code === "REDIS_ERROR";
    const isVague = reasonOf(error).includes("Connection is closed");
    const cause = dialer.credentialsFailure ?? (isVague ? dialer.socketFailure : undefined) ?? error;
    const { code = "" } = cause as { code?: string };
    const Failure = isRefused || BAD_TLS.test(code) ? RedisDeltaError : Unreachable;
    const hint = !isRefused && !dialer.credentialsFailure && MAY_BE_TLS.test(code) ? dialer.tlsHint : "";
    throw new Failure("CONNECTION_FAILED", `Cannot connect to ${dialer.place}: ${reasonOf(cause)}${hint}`, { cause });
  }
}

/** A connected client that reconnects by itself, or an error that says why there is none. */
export async function connect(url: unknown, topology: Topology | undefined, timeoutMs: number): Promise<Client> {
  const dialer = new Dialer(parseTarget(url, topology));
  await dialer.prepare();
  const client = clientFor(dialer, { reconnects: true }, { socketTimeout: timeoutMs });
  await connectOrExplain(client, dialer, timeoutMs);
  return client;
}
