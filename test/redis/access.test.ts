import { inspect } from "node:util";
import * as bullmqScripts from "bullmq/dist/cjs/scripts/index.js";
import { Redis } from "ioredis";
import { describe, expect, it, onTestFinished } from "vitest";
import { SCRIPTS } from "../../src/redis/scripts.generated.js";
import { collect } from "../support/collect.js";
import { seededBytes } from "../support/seeded-random.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { startNode } from "../support/servers/redis-node.js";
import { startSentinel } from "../support/servers/redis-sentinel.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { startProxy } from "../support/servers/tcp-proxy.js";
import { makeCertificate } from "../support/servers/tls-certificates.js";
import { asUser, RULES } from "../faults/support/acl-user.js";
import { borrow, failureOf, forSuite, forTest, OLD_AND_NEW, open } from "../faults/support/fixtures.js";
import { persistently } from "../faults/support/persistently.js";
import { startWorker } from "../faults/support/start-worker.js";
import { turnsOf } from "../faults/support/ledger.js";
import { tour } from "../faults/support/tour.js";
import { takeTurn } from "../faults/support/workload.js";
import { thaw } from "../fixtures/releases.js";
import { STAGES } from "../legacy/support.js";
import { MapStore } from "../offload/objects.js";
import { go, steps } from "../runs/graphs.js";
import { deployment as runsOn } from "../runs/rig.js";

const noiseBytes = seededBytes("access");
const SECRET = "s3cr3t-w0rd";

async function expectNamed(pending: Promise<unknown>, code: string, cause: string | RegExp) {
  const error = await failureOf(pending);
  expect(error).toMatchObject({ code, message: expect.stringMatching(cause) });
  expect(inspect(error, { depth: Infinity, showHidden: true })).not.toContain(SECRET);
}

const withSecret = (deployment, user = "") => ({
  ...deployment,
  url: deployment.url.replace("://", `://${user}:${SECRET}@`),
});

it("documents exactly the commands that the scripts and the connection use", () => {
  const called = Object.values(SCRIPTS).flatMap((lua) => [...lua.matchAll(/call\(\s*"([A-Z]+)"/g)]);
  const direct = ["eval", "evalsha", "scan", "wait", "ping", "info", "select", "subscribe", "unsubscribe"];
  const used = new Set([...direct, ...called.map(([, command]) => command.toLowerCase())]);
  const granted = RULES.saver.filter((rule) => rule.startsWith("+")).map((rule) => rule.slice(1));
  expect(granted.toSorted()).toEqual([...used].toSorted());
});

// Some run only when two things happen at once, so a run of the worker does not show that the list is whole.
it("documents every command of the BullMQ scripts that the worker uses", () => {
  const scripts = `addStandardJob addJobScheduler updateJobScheduler removeJobScheduler getCounts getRanges getJobs
    moveToActive moveToFinished moveToDelayed moveJobFromActiveToWait moveStalledJobsToWait extendLocks`.split(/\s+/);
  const called = scripts.flatMap((name) => [...bullmqScripts[name].content.matchAll(/call\(\s*["'](\w+)["']/g)]);
  const used = new Set(called.map(([, command]) => `+${command.toLowerCase()}`));
  expect(used).toContain("+rpoplpush");
  expect([...used].filter((rule) => ![...RULES.saver, ...RULES.worker].includes(rule))).toEqual([]);
});

describe.each(OLD_AND_NEW)("an ACL user of %s", (flavor) => {
  const server = forSuite(() => startNode({ flavor }).then((node) => ({ ...node, nodes: [node] })));

  it("can do everything, in another database, though KEYS, CONFIG and MODULE are denied", async () => {
    const url = `${(await asUser(server, "app", RULES.saver)).url}/3`;
    const client = new Redis(url);
    await tour(await open({ url }), borrow(client));
    for (const command of ["KEYS *", "CONFIG GET maxmemory", "MODULE LIST", "GET elsewhere"]) {
      await expect(client.call(...command.split(" "))).rejects.toThrow("NOPERM");
    }
    expect(await server.info("db3")).toBeDefined();
  });

  it("is refused nothing, not even what a script would go on without", async () => {
    const user = await asUser(server, "app", RULES.saver);
    await server.admin.call("ACL", "LOG", "RESET");
    const options = { ownerKey: "user", defaultTTL: 60, refreshOnRead: true, offload: { url: new MapStore() } };
    const [saver, other] = [await open(user, options), await open(user, options)];
    await thaw(server.admin, "langgraph", STAGES.compacted, { as: "old" });
    expect((await saver.compact("old")).checkpoints).toBeGreaterThan(0);

    // The waiter starts outside the holder's function, within which it would share the lock.
    let onHeld;
    const waiting = new Promise((resolve) => (onHeld = resolve)).then(() =>
      other.withLock("t", () => takeTurn(other, "t", "b", { user: "ann" })),
    );
    await saver.withLock("t", async () => {
      onHeld();
      await takeTurn(saver, "t", "a", { user: "ann" });
      await expect.poll(() => server.admin.pubsub("CHANNELS")).not.toEqual([]);
    });
    await waiting;
    await expect.poll(() => server.admin.pubsub("CHANNELS")).toEqual([]);
    // Too large for one request, so that it is staged.
    await putValues(saver, threadConfig("large"), { file: noiseBytes(600_000) });
    await saver.copyThread("large", "copy");
    const { cursor } = (await collect<any>(other.changes("t"))).at(-1);
    const following = other.changes("t", { after: cursor, follow: true });
    const change = following.next();
    await expect.poll(() => server.admin.pubsub("CHANNELS")).not.toEqual([]);
    await takeTurn(saver, "t", "c", { user: "ann" });
    expect(await change).toMatchObject({ done: false });
    await following.return(undefined);
    await saver.rewrite("t");
    await saver.setThreadInfo("t", { title: "Hello" });
    expect(await saver.offload("t")).toMatchObject({ offloaded: true });
    expect(await turnsOf(other, "t")).toEqual(["a", "b", "c"]);
    expect(await saver.prune("t", { keepTurns: 1 })).toMatchObject({ removed: 6 });
    expect((await saver.findThreads({ owner: "ann" })).threads).toHaveLength(1);
    expect(await saver.deleteThreads({ owner: "ann" })).toEqual({ deleted: 1 });
    expect(await saver.reopenThread("t")).toBe(true);
    await Promise.all([saver.end(), other.end()]);

    // The client library tells the server its name, and goes on if it may not.
    const refused = (await server.admin.call("ACL", "LOG", 100)).map((entry) => entry[entry.indexOf("object") + 1]);
    expect(refused.filter((command) => !command.startsWith("client"))).toEqual([]);
  });

  it("can execute and follow a run, with the worker's rule too", async () => {
    const user = await asUser(server, "runner", [...RULES.saver, ...RULES.worker]);
    const { worker, runs, events, done } = runsOn(user, { prefix: "langgraph" });
    const { runId } = await runs.start("run", go());
    const following = events("run", runId);
    await worker((saver) => ({ steps: steps(saver) }));
    expect((await following).at(-1)).toMatchObject({ event: "end", data: { status: "done" } });
    expect(await done("run")).toEqual(["in", "a", "b", "c"]);
  });

  it("is denied another prefix", async () => {
    const saver = await open(await asUser(server, "app", RULES.saver), { prefix: "other" });
    await expectNamed(putValues(saver, threadConfig(), { n: 1 }), "ACCESS_DENIED", "key");
  });

  it.each(["-@scripting", "-@read"])("is told that it is denied, with %s", async (rule) => {
    const saver = await open(await asUser(server, "limited", [...RULES.saver, rule]));
    await expectNamed(readValues(saver, threadConfig()), "ACCESS_DENIED", "ACL");
  });
});

describe("a connection that cannot be made is named, without its password", () => {
  const server = forSuite(() => startNode());
  const cluster = forSuite(() => startCluster());
  const sentinel = forSuite(() => startSentinel());

  it.each(Object.entries({ server, cluster, sentinel }))("a wrong password, for a %s", async (_name, deployment) => {
    await expectNamed(open(withSecret(deployment, "nobody")), "ACCESS_DENIED", "WRONGPASS");
  });

  it("a wrong password, for a Sentinel itself", async () => {
    const connection = { sentinel: { ...sentinel.connection.sentinel, username: "nobody", password: SECRET } };
    await expectNamed(open({ ...sentinel, connection }), "ACCESS_DENIED", "WRONGPASS");
  });

  it("a wrong password, in a borrowed client", async () => {
    const credentials = { username: "nobody", password: SECRET };
    const clients = [
      new Redis(server.url, credentials).on("error", () => {}),
      cluster.client({ redisOptions: credentials }),
    ];
    for (const client of clients) {
      const saver = borrow(client, { timeoutMs: 1000 });
      await persistently(() => expectNamed(readValues(saver, threadConfig()), "ACCESS_DENIED", "WRONGPASS"));
    }
  });

  it("a server that echoes the AUTH it does not know", async () => {
    const args = ["--rename-command", "AUTH", "", "--rename-command", "HELLO", ""];
    await expectNamed(open(withSecret(await forTest(startNode({ args })))), "CONNECTION_FAILED", "unknown command");
  });

  it.each([{}, { cluster: true }, { sentinel: { name: "any" } }])(
    "a server that is down, with %j",
    async (connection) => {
      const gone = await forTest(startNode());
      await gone.kill();
      await expectNamed(
        open(withSecret({ ...gone, connection })),
        "CONNECTION_FAILED",
        `ECONNREFUSED 127.0.0.1:${gone.port}`,
      );
    },
  );

  it("a server that never answers", async () => {
    const proxy = await forTest(startProxy(server.port));
    proxy.fate = () => "swallow";
    await expectNamed(open(withSecret(proxy), { timeoutMs: 300 }), "CONNECTION_FAILED", /300 ?ms/);
  });

  it.each([`redis://:${SECRET}#@127.0.0.1`, `redis://:${SECRET}%@127.0.0.1`, `redis://app:${SECRET}`, SECRET])(
    "a URL that is not one: %s",
    (url) => expectNamed(open({ url }), "INVALID_OPTION", "URL"),
  );

  it("a database that does not exist", () =>
    expectNamed(open({ url: `${server.url}/99` }), "CONNECTION_FAILED", "DB index"));

  it("a primary that the Sentinel does not know", () =>
    expectNamed(
      open({ ...sentinel, connection: { sentinel: { name: "other" } } }),
      "CONNECTION_FAILED",
      "No such master",
    ));

  it("one server taken for a Cluster", () =>
    expectNamed(open({ ...server, connection: { cluster: true } }), "CONNECTION_FAILED", "cluster support disabled"));

  it("a Cluster taken for one server", async () => {
    const { owner } = await cluster.placeOf("t");
    const saver = await open(cluster.nodes.find((node) => node !== owner));
    await expectNamed(readValues(saver, threadConfig()), "CONNECTION_FAILED", "cluster option");
    await expectNamed(collect(saver.listThreads()), "CONNECTION_FAILED", "cluster option");
  });

  it("a Cluster taken for one server, by a worker", async () => {
    const { owner } = await cluster.placeOf("%queue");
    const { url } = cluster.nodes.find((node) => node !== owner);
    await expectNamed(startWorker({ url }, "langgraph"), "CONNECTION_FAILED", "cluster option");
  });

  it("but a Sentinel that never answers is passed over", async () => {
    const proxy = await forTest(startProxy(sentinel.port));
    proxy.fate = () => "swallow";
    const saver = await open({ ...sentinel, url: `${proxy.url},127.0.0.1:${sentinel.port}` });
    expect(await readValues(saver, await putValues(saver, threadConfig(), { n: 1 }))).toEqual({ n: 1 });
  });
});

it("checks the certificates of a Cluster against the names that its nodes announce", async () => {
  const tls = await makeCertificate("DNS:localhost");
  onTestFinished(() => tls.remove());
  const args = ["--cluster-announce-hostname", "localhost", "--cluster-preferred-endpoint-type", "hostname"];
  const cluster = await forTest(startCluster({ tls, args, flavor: "redis-8" }));
  const saver = await open({ ...cluster, url: cluster.url.replaceAll("127.0.0.1", "localhost") });
  expect(await readValues(saver, await putValues(saver, threadConfig(), { n: 1 }))).toEqual({ n: 1 });
});
