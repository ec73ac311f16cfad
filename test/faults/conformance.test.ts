import { Redis } from "ioredis";
import { afterAll, beforeAll, describe } from "vitest";
import { RedisDeltaSaver } from "../../src/index.js";
import { conformanceSuite } from "../conformance/conformance-suite.js";
import { startCluster } from "../support/redis-cluster.js";
import { startNode } from "../support/redis-node.js";
import { asUser, RULES } from "./acl-user.js";
import { forSuite, newPrefix, OLD_AND_NEW, PATIENT_MS } from "./fixtures.js";

function conformsOn(connect: () => Promise<any>) {
  let client;
  beforeAll(async () => void (client = await connect()));
  afterAll(() => client?.disconnect());
  conformanceSuite(() => new RedisDeltaSaver(client, { prefix: `langgraph:${newPrefix()}`, timeoutMs: PATIENT_MS }));
}

describe("on a Cluster", () => {
  const cluster = forSuite(() => startCluster());
  conformsOn(async () => cluster.client());
});

describe.each(OLD_AND_NEW)("as the documented ACL user of %s", (flavor) => {
  const server = forSuite(() => startNode({ flavor }));
  conformsOn(async () => new Redis((await asUser({ ...server, nodes: [server] }, "app", RULES.saver)).url));
});
