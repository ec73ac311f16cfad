// Servers differ in their Lua, and clients and options in our code. So each run varies all three at once.
import { afterAll, beforeAll, describe } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { asUser, RULES } from "../faults/support/acl-user.js";
import { nodeRedis } from "../faults/support/clients.js";
import { forSuite, newPrefix, PATIENT_MS } from "../faults/support/fixtures.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { startCluster } from "../support/servers/redis-cluster.js";
import { startNode } from "../support/servers/redis-node.js";
import { conformanceSuite } from "./conformance-suite.js";

function conformsOn(connect: () => Promise<any>, options?: object) {
  let client;
  beforeAll(async () => void (client = await connect()));
  afterAll(() => (client?.destroy ? client.destroy() : client?.disconnect()));
  const prefix = () => `langgraph:${newPrefix()}`;
  conformanceSuite(() => new RedisDeltaSaver(client, { prefix: prefix(), timeoutMs: PATIENT_MS, ...options }));
}

describe("on a Cluster of Valkey, with an encrypting serde and no cache", () => {
  const cluster = forSuite(() => startCluster({ flavor: "valkey" }));
  conformsOn(async () => cluster.client(), { serde: encryptingSerde(), cache: false });
});

describe("on Redis 6.2, as the documented ACL user, through node-redis", () => {
  const server = forSuite(() => startNode({ flavor: "redis-6.2" }));
  conformsOn(async () =>
    nodeRedis(await asUser({ ...server, nodes: [server] }, "app", [...RULES.saver, "+client|info"])),
  );
});
