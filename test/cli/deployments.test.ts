import { dirname, join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { asUser, RULES } from "../faults/support/acl-user.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { startNode } from "../support/servers/redis-node.js";
import { startSentinel } from "../support/servers/redis-sentinel.js";
import { hasServerBinary } from "../support/servers/redis-server.js";
import { threadConfig } from "../support/scripted-thread.js";
import { makeCertificate } from "../support/servers/tls-certificates.js";
import { useBinary } from "./command.js";

const { exec } = useBinary();
/** On a Cluster of three shards, one on each. */
const IDS = ["a", "b", "c"];

async function certificate() {
  const tls = await makeCertificate();
  onTestFinished(() => tls.remove());
  return tls;
}

/** Lists, exports, deletes, imports, prunes, compacts and verifies, then returns the doctor's findings. */
async function tour(saver, flags: string[]) {
  onTestFinished(() => saver.end());
  const run = async (args, input = "") => {
    const result = await exec([...args, ...flags], { input });
    expect(result).toMatchObject({ code: 0 });
    return result;
  };
  for (const id of IDS) await chat(saver, 0, 2, threadConfig(id));
  expect((await run(["threads", "--json"])).json().map(({ threadId }) => threadId)).toEqual(IDS);
  const { out } = await run(["export", "--all"]);
  await run(["delete", ...IDS]);
  await run(["import", "-"], out);
  await run(["prune", "--all", "--keep-last", "3"]);
  await run(["compact", "--all"]);
  expect((await run(["verify"])).lines).toEqual(IDS.map((id) => `${id}: ok, 3 checkpoints`));
  for (const id of IDS) expect(await readChat(saver, threadConfig(id))).toEqual(transcript(2));
  return (await run(["doctor", "--json"])).json();
}

describe.skipIf(!(await hasServerBinary()))("from flags alone, the command works", () => {
  it("on a Cluster, over TLS, as an ACL user, and doctor checks each shard", async () => {
    const tls = await certificate();
    const cluster = await startCluster({ tls });
    onTestFinished(() => cluster.stop());
    const { url } = await asUser(cluster, "app", [...RULES.saver, ...RULES.cluster, ...RULES.worker]);
    const flags = ["--url", url, "--cluster", "--tls-ca", tls.file];
    const findings = await tour(await RedisDeltaSaver.fromUrl(url, { connection: cluster.connection }), flags);
    expect(findings.filter(({ check }) => check === "permissions")).toMatchObject(Array(3).fill({ status: "ok" }));
    expect(findings.at(-1)).toMatchObject({ check: "worker", status: "ok" });

    const [first, odd] = cluster.nodes;
    await odd.admin.call("ACL", "SETUSER", "app", "-xadd");
    const failures = (await exec(["doctor", "--json", ...flags])).json().filter(({ status }) => status === "fail");
    expect(failures).toMatchObject([{ server: `127.0.0.1:${odd.port}`, advice: expect.stringMatching(/\+xadd$/) }]);
    for (const command of ["doctor", "threads"]) {
      const { code, out, err } = await exec([command, "--url", first.url, "--tls-ca", tls.file]);
      expect([code, out, err]).toEqual([2, "", expect.stringContaining("--cluster")]);
    }
  });

  it("through a Sentinel that has a password of its own", async () => {
    const sentinel = await startSentinel();
    onTestFinished(() => sentinel.stop());
    await sentinel.admin.call("ACL", "SETUSER", "watcher", "on", ">secret", "+@all", "&*");
    const flags = ["--url", sentinel.url, "--sentinel", "checkpoints", "--sentinel-username", "watcher"];
    const saver = await RedisDeltaSaver.fromUrl(sentinel.url, { connection: sentinel.connection });
    onTestFinished(() => saver.end());
    await chat(saver, 0, 1);
    const json = async (...args) =>
      (await exec([...args, "--json", ...flags], { env: { REDIS_SENTINEL_PASSWORD: "secret" } })).json();
    expect(await json("compact", "--all")).toMatchObject([{ threadId: "t", checkpoints: 3 }]);
    const findings = await json("doctor");
    expect(findings[0].server).toBe(`127.0.0.1:${sentinel.nodes[0].port}`);
    expect(
      (await exec(["threads", ...flags, "--timeout", "1s"], { env: { REDIS_SENTINEL_PASSWORD: "wrong" } })).code,
    ).toBe(4);
    expect((await exec(["doctor", "--url", sentinel.url])).err).toContain("Add --sentinel");
  });

  it("with a client certificate, and not with a server that it cannot trust", async () => {
    const tls = await certificate();
    const node = await startNode({ tls, args: ["--tls-auth-clients", "yes"] });
    onTestFinished(() => node.stop());
    const threads = (...flags) => exec(["threads", "--url", node.url, ...flags]);
    const [trust, identity] = [
      ["--tls-ca", tls.file],
      ["--tls-cert", tls.file, "--tls-key", join(dirname(tls.file), "key.pem")],
    ];
    expect((await threads(...trust, ...identity, "--tls-servername", "localhost")).code).toBe(0);
    expect((await threads(...trust, ...identity, "--tls-servername", "other")).code).toBe(4);
    expect((await threads(...trust)).code).toBe(4);
    expect(await threads(...identity)).toMatchObject({ code: 4, err: expect.stringMatching(/self.signed/) });
  });
});
