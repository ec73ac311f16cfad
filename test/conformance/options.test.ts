import { describe } from "vitest";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { useRedis } from "../support/use-redis.js";
import { conformanceSuite } from "./conformance-suite.js";

const redis = useRedis();

describe("with an encrypting serde", () => conformanceSuite(() => redis.saver({ serde: encryptingSerde() })));
describe("with the cache off", () => conformanceSuite(() => redis.saver({ cache: false })));
