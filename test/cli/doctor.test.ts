import { describe, expect, it, onTestFinished } from "vitest";
import { checkSettings } from "../../src/cli/doctor/settings.js";
import { createCompactionQueue } from "../../src/worker/index.js";
import { asUser, RULES } from "../faults/support/acl-user.js";
import { startNode } from "../support/servers/redis-node.js";
import { hasServerBinary } from "../support/servers/redis-server.js";
import { useBinary } from "./command.js";

const { exec, file } = useBinary();

async function serverWith(args: string[] = [], flavor?) {
  const node = await startNode({ args, flavor });
  onTestFinished(() => node.stop());
  return { ...node, nodes: [node] };
}

async function doctor(url, ...args) {
  const { code, json } = await exec(["doctor", "--json", "--url", url, ...args]);
  return { code, ...Object.fromEntries(json().map((finding) => [finding.check, finding])) };
}

describe("doctor", async () => {
  for (const flavor of ["redis-6.2", "redis-8", "valkey"] as const) {
    it.skipIf(!(await hasServerBinary(flavor)))(
      `on ${flavor} writes nothing, and names what an ACL lacks`,
      async () => {
        const server = await serverWith(["--appendonly", "yes"], flavor);
        const { code, err, lines } = await exec(["doctor", "--url", server.url]);
        expect([code, err]).toEqual([0, "0 failures, 0 warnings.\n"]);
        expect(lines).toContain("  ok    persistence  append-only file, appendfsync everysec");
        expect([await server.admin.dbsize(), await server.info("rdb_changes_since_last_save")]).toEqual([0, "0"]);

        const user = await asUser(server, "app", RULES.saver);
        expect(await doctor(user.url)).toMatchObject({
          code: 0,
          permissions: { status: "ok" },
          eviction: { status: "ok" },
          persistence: { found: expect.stringContaining("no CONFIG") },
        });
        expect(await doctor(user.url, "--prefix", "other")).toMatchObject({
          code: 1,
          permissions: { status: "fail", advice: expect.stringMatching(/: ~other:\* &other:\*$/) },
        });
        await server.admin.call("ACL", "SETUSER", "app", "-zscan", "-subscribe", "-info");
        expect(await doctor(user.url)).toMatchObject({
          code: 0,
          settings: { status: "warn" },
          permissions: {
            status: "warn",
            found: expect.stringContaining("only by threads with an owner"),
            advice: expect.stringMatching(/: \+zscan \+subscribe$/),
          },
        });
      },
    );
  }

  it("says what to change on a cache, and sees jobs that no worker takes", async () => {
    const server = await serverWith(["--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"]);
    const queue = createCompactionQueue({ url: server.url });
    await queue.enqueue("t");
    await queue.close();
    expect(await doctor(server.url)).toMatchObject({
      code: 1,
      eviction: { status: "fail", advice: expect.stringContaining("noeviction") },
      persistence: { status: "warn", advice: expect.stringContaining("appendonly") },
      worker: { status: "warn", found: expect.stringContaining("1 waiting") },
    });
    await server.admin.config("SET", "maxmemory-policy", "noeviction");
    await server.admin.config("SET", "maxmemory", "1");
    expect(await doctor(server.url)).toMatchObject({
      code: 1,
      memory: { status: "fail" },
      permissions: { status: "ok" },
    });
  });

  it("fails a server that is too old, and a replica", () => {
    const failed = checkSettings({ redis_version: "6.0.16", role: "slave" }, 0).filter(
      ({ status }) => status === "fail",
    );
    expect(failed.map(({ check }) => check)).toEqual(["version", "topology"]);
  });

  it("asks for exactly the documented commands", async () => {
    // The first is needed to connect, and a refusal of the others shows without a probe.
    const granted = ["+ping", "+select", "+info"];
    const user = await asUser(await serverWith(), "app", ["on", ">password", "~*", ...granted]);
    const { code, permissions } = await doctor(user.url, "--config", file("wait.mjs", "export const minReplicas = 1;"));
    expect(code).toBe(1);
    expect([...granted, ...permissions.advice.match(/\+\S+/g)].toSorted()).toEqual(
      RULES.saver.filter((rule) => rule.startsWith("+")).toSorted(),
    );
  });
});
