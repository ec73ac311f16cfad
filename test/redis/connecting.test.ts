import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { TLSSocket } from "node:tls";
import { inspect, promisify } from "node:util";
import { afterAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { failureOf, forSuite, forTest, names, newPrefix, open, PATIENT_MS } from "../faults/support/fixtures.js";
import { startWorker } from "../faults/support/start-worker.js";
import { collect } from "../support/collect.js";
import { freshBuild } from "../support/fresh-build.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { startNode } from "../support/servers/redis-node.js";
import { startSentinel } from "../support/servers/redis-sentinel.js";
import { startProxy } from "../support/servers/tcp-proxy.js";
import { makeCertificate } from "../support/servers/tls-certificates.js";

const tls = await makeCertificate();
afterAll(() => tls.remove());

function lazily({ url, connection }: any, options: object = {}) {
  const saver = new RedisDeltaSaver(url, { connection, timeoutMs: PATIENT_MS, prefix: newPrefix(), ...options });
  onTestFinished(() => saver.end());
  return saver;
}

/** Enough threads to reach every shard. */
async function use(saver) {
  for (const id of names(8))
    expect(await readValues(saver, await putValues(saver, threadConfig(id), { id }))).toEqual({ id });
}

async function startStandalone(options = {}) {
  const node = await startNode(options);
  return { ...node, nodes: [node], connection: "tls" in options ? { tls: { ca: tls.ca } } : {} };
}

describe("a saver made from a URL", () => {
  it("connects at first use, once, and waits for a server that is still starting", async () => {
    const server = await forTest(startNode());
    await server.kill();
    const saver = lazily(server);
    const reads = Promise.all(names(20).map((id) => saver.getTuple(threadConfig(id))));
    await server.restart();
    await reads;
    lazily(server);
    await use(saver);
    expect(await server.info("connected_clients")).toBe("2");
  });

  it("signs in again when a connection that stays open is no longer signed in", async () => {
    const server = await forTest(startNode());
    await server.admin.config("SET", "requirepass", "t0ken");
    const saver = lazily({ ...server, connection: { credentials: () => ({ password: "t0ken" }) } });
    const [own] = await saver.keyspace.connection.primaries(saver.keyspace.operation("test"));
    await own.send("RESET");
    await use(saver);
  });

  it("waits for two round trips before its first read is answered, on a server that has no script", async () => {
    const proxy = await forTest(startProxy((await forTest(startNode())).port));
    await lazily(proxy).getTuple(threadConfig());
    expect(proxy.roundTrips).toBe(2);
  });

  it.each([["INFO"], ["INFO", "HELLO", "CLIENT"]].map((commands) => [commands]))(
    "works on a host without %j",
    async (commands) => {
      const server = await forTest(startNode({ args: commands.flatMap((name) => ["--rename-command", name, ""]) }));
      const saver = await open(server, { prefix: newPrefix() });
      await use(saver);
      expect(await collect(saver.listThreads())).toHaveLength(8);
    },
  );

  it("says why there is no server", async () => {
    const server = await forTest(startNode());
    await server.kill();
    const error = await failureOf(lazily(server, { timeoutMs: 1500 }).getTuple(threadConfig()));
    expect(error).toMatchObject({ code: "TIMEOUT", message: expect.stringContaining("ECONNREFUSED") });
  });

  it("fails each call on a wrong password or database, and writes nowhere else", async () => {
    const server = await forTest(startNode());
    const wrong = { ACCESS_DENIED: server.url.replace("//", "//nobody:wrong@"), CONNECTION_FAILED: `${server.url}/99` };
    for (const [code, url] of Object.entries(wrong)) {
      const saver = lazily({ url });
      for (const id of names(2))
        expect(await failureOf(putValues(saver, threadConfig(id), { n: 1 }))).toMatchObject({ code });
    }
    expect(await server.admin.dbsize()).toBe(0);
  });
});

describe.each([
  ["one server", startStandalone],
  ["a Cluster", startCluster],
  ["Sentinel", startSentinel],
])("%s", (_name, start: any) => {
  const plain = forSuite<any>(() => start());
  const secure = forSuite<any>(() => start({ tls }));

  it("does not keep an idle process alive, and keeps one that has a call under way", async () => {
    const script = `
      const { RedisDeltaSaver } = await import(process.argv[1]);
      const saver = new RedisDeltaSaver(process.argv[2], { connection: JSON.parse(process.argv[3]), timeoutMs: 600000 });
      for (const id of ["a", "b", "c", "d"]) {
        await saver.withLock(id, () => saver.getTuple({ configurable: { thread_id: id } }), { leaseMs: 600000 });
        await new Promise((resolve) => setTimeout(resolve, 60));
      }
      console.log("done");`;
    const args = [
      "--input-type=module",
      "-e",
      script,
      (await freshBuild()).index,
      secure.url,
      JSON.stringify(secure.connection),
    ];
    expect(await promisify(execFile)(process.execPath, args, { timeout: 60_000 })).toEqual({
      stdout: "done\n",
      stderr: "",
    });
  });

  it("names TLS against a plain port, and the reverse", async () => {
    const cases = [
      [{ ...plain, url: plain.url.replace("redis:", "rediss:") }, "does not speak TLS"],
      [{ url: secure.url.replace("rediss:", "redis:"), connection: plain.connection }, "expects TLS"],
    ] as const;
    for (const [wrong, cause] of cases) {
      const message = expect.stringContaining(cause);
      expect(await failureOf(open(wrong, { timeoutMs: 1000 }))).toMatchObject({ code: "CONNECTION_FAILED", message });
      // Slow credentials make the call's time run out before the connection's.
      const slow = {
        ...wrong,
        connection: { ...wrong.connection, credentials: () => sleep(400, { password: "unused" }) },
      };
      for (const place of [wrong, slow]) {
        expect(await failureOf(lazily(place, { timeoutMs: 1000 }).getTuple(threadConfig()))).toMatchObject({ message });
      }
    }
  });

  it("is sent the TLS server name on every socket", async () => {
    const ports = [...secure.nodes.map(({ port }) => port), ...(secure.connection.sentinel ? [secure.port] : [])];
    // Redis does not report the name that it was sent, so it is read from the client's end.
    const named = new Map<number, Set<unknown>>();
    const { emit } = TLSSocket.prototype;
    const spy = vi.spyOn(TLSSocket.prototype, "emit").mockImplementation(function (this: any, event, ...args) {
      if (event === "secureConnect")
        named.set(this.remotePort, new Set(named.get(this.remotePort)).add(this.servername));
      return emit.call(this, event, ...args);
    });
    onTestFinished(() => spy.mockRestore());
    await use(await open({ ...secure, url: secure.url.split(",")[0].replace("127.0.0.1", "localhost") }));
    expect(named).toEqual(new Map(ports.map((port) => [port, new Set(["localhost"])])));
  });

  it("is given new credentials at each connection", async () => {
    let password: string;
    const rotate = async (next: string) => {
      for (const { admin } of plain.nodes) await admin.acl("SETUSER", "iam", "reset", "on", `>${next}`, "~*", "+@all");
      password = next;
      for (const { admin } of plain.nodes) await admin.client("KILL", "USER", "iam");
    };
    const connection = { ...plain.connection, credentials: async () => ({ username: "iam", password }) };
    const saver = lazily({ ...plain, connection });
    for (const token of ["t0ken-1", "t0ken-2", "t0ken-3"]) {
      await rotate(token);
      await use(saver);
      for (const { admin } of plain.nodes) expect(await admin.client("LIST")).toContain("user=iam");
    }
    await startWorker({ ...plain, connection }, newPrefix());
    expect(inspect(saver, { depth: Infinity, showHidden: true })).not.toContain("t0ken");
  });

  it("names a credentials function that fails, and asks it again within a call", async () => {
    let failures = Infinity;
    const credentials = () => {
      if (failures-- > 0) throw new Error("no token today");
      return { password: "any" };
    };
    const deployment = { ...plain, connection: { ...plain.connection, credentials } };
    expect(await failureOf(open(deployment))).toMatchObject({
      code: "CONNECTION_FAILED",
      message: expect.stringContaining("The credentials function failed: no token today"),
    });
    failures = 5;
    await use(lazily(deployment));
  });
});
