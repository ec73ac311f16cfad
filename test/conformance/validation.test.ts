import { useRedis } from "../support/use-redis.js";
import { conformanceSuite } from "./conformance-suite.js";

const redis = useRedis();

conformanceSuite(() => redis.saver());
