import { isError } from "../../errors.js";
import type { Server } from "../../redis/driver.js";
import { lastingError } from "../../redis/redis-errors.js";
import type { Keyspace } from "../../log/keyspace.js";
import { checkWorker } from "../doctor/backlog.js";
import { type Finding, finding } from "../doctor/finding.js";
import { checkGrowth } from "../doctor/growth.js";
import { type Ask, checkPermissions } from "../doctor/permissions.js";
import { checkSettings, type Facts } from "../doctor/settings.js";
import { EXIT, explain, willExitWith } from "../failure.js";
import { plural } from "../format.js";
import { print, printJson, tell } from "../output.js";
import type { Session } from "../session.js";

/** A connection that subscribes takes no other command, so this opens one for the purpose. */
async function sendAsSubscriber(node: Server, command: string, channel: string): Promise<unknown> {
  const subscriber = node.listen({ message: () => {}, closed: () => {} });
  try {
    return await (command === "SUBSCRIBE" ? subscriber.subscribe(channel) : subscriber.unsubscribe(channel));
  } finally {
    subscriber.close();
  }
}

function asker(keyspace: Keyspace, node: Server): Ask {
  const isAnswer = (error: Error): boolean =>
    error.name === "ReplyError" && !/^(NOAUTH|WRONGPASS|LOADING|BUSY)\b/.test(error.message);
  return (command, ...args) =>
    keyspace.connection.attempt(keyspace.operation(command), () =>
      (command.endsWith("SUBSCRIBE") ? sendAsSubscriber(node, command, args[0]) : node.send(command, ...args)).catch(
        (error: Error) => (isAnswer(error) ? error : Promise.reject(lastingError(error) ?? error)),
      ),
    );
}

/** Managed services deny `CONFIG`, so it supplies only what `INFO` lacks. */
async function factsOf(ask: Ask): Promise<Facts> {
  const info = await ask("INFO");
  const fields = info instanceof Error ? [] : [...String(info).matchAll(/^(\w+):(.*)$/gm)];
  const facts: Facts = Object.fromEntries(fields.map(([, key, value]) => [key, value]));
  for (const key of ["save", "appendfsync"]) {
    const reply = await ask("CONFIG", "GET", key);
    if (!(reply instanceof Error)) facts[key] = Object.values(reply as object).at(-1) as string | undefined;
  }
  return facts;
}

async function checkNode(keyspace: Keyspace, node: Server): Promise<Finding[]> {
  const { isCluster, minReplicas } = keyspace.connection;
  const ask = asker(keyspace, node);
  try {
    const settings = checkSettings(await factsOf(ask), minReplicas);
    return [...settings, await checkPermissions(ask, keyspace.settings.prefix, isCluster, minReplicas)];
  } catch (error) {
    if (!isCluster || !isError(error)) throw error;
    return [
      finding("connection", "fail", explain(error), "The threads of this shard cannot be used until it is back."),
    ];
  }
}

function linesOf({ check, status, found, advice }: Finding): string[] {
  const line = `  ${(status === "ok" ? status : status.toUpperCase()).padEnd(4)}  ${check.padEnd(11)}  ${found}`;
  return advice === undefined ? [line] : [line, `${" ".repeat(21)}→ ${advice}`];
}

export async function run(session: Session, _: [], { queueUrl }: { queueUrl?: string }): Promise<void> {
  const { keyspace } = session;
  const all: Finding[] = [];
  async function section(server: string | null, findings: Finding[], title = server): Promise<void> {
    all.push(...findings);
    if (session.json) for (const one of findings) await printJson({ server, ...one });
    else await print([title ?? "Compaction", ...findings.flatMap(linesOf)]);
  }

  const nodes = await keyspace.connection.primaries(keyspace.operation("doctor"));
  for (const node of nodes.toSorted((a, b) => a.address.localeCompare(b.address))) {
    await section(node.address, await checkNode(keyspace, node));
  }
  await section(null, [await checkWorker(session, queueUrl)]);
  const growth = all.some(({ status }) => status === "fail") ? [] : await checkGrowth(session);
  if (growth.length > 0) await section(null, growth, "Threads");

  const [failures, warnings] = ["fail", "warn"].map((status) => all.filter((one) => one.status === status).length);
  if (failures > 0) willExitWith(EXIT.failed);
  if (!session.json) tell(`${plural(failures, "failure")}, ${plural(warnings, "warning")}.`);
}
