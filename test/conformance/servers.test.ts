import { describe } from "vitest";
import { hasServer } from "../support/redis-server.js";
import { useRedis } from "../support/use-redis.js";
import { conformanceSuite } from "./conformance-suite.js";

for (const flavor of ["redis-6.2", "redis-8", "valkey"] as const) {
  describe.skipIf(!(await hasServer(flavor)))(flavor, () => {
    const redis = useRedis({ flavor });
    conformanceSuite(() => redis.saver());
  });
}
