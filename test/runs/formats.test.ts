import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { useRedis } from "../support/use-redis.js";
import { load, objectStore, readings } from "./frozen.js";
import { mortal, resume } from "./graphs.js";
import { deployment } from "./rig.js";

const redis = useRedis();
const lines = readFileSync(new URL("../fixtures/runs-1.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n");

it.each(lines.map((line) => JSON.parse(line)))(
  "reads the frozen runs, and ends the unfinished: $prefix",
  async (frozen) => {
    const { prefix, isEncrypted, keys, objects, read } = frozen;
    await load(redis.client, keys);
    const options = {
      prefix,
      serde: isEncrypted ? encryptingSerde() : undefined,
      offload: { url: objectStore(objects) },
    };
    const { runs, worker, finish, done } = deployment(redis, options);
    expect(
      await readings(
        runs,
        read.map(({ threadId, runId }) => [threadId, runId]),
      ),
    ).toEqual(read);

    const ran = [];
    await worker((saver) => mortal(saver, (name, { configurable }) => ran.push(`${configurable.thread_id}: ${name}`)));
    expect(await runs.wait("handed back", "1")).toMatchObject({ status: "done", attempts: 2 });
    expect((await runs.wait("waiting", "2")).status).toBe("interrupted");
    await finish("waiting", resume("no", { graph: "asking" }));
    expect(ran).toEqual(["handed back: b", "handed back: c", "waiting: b yes no", "waiting: c"]);
    expect(await done("handed back")).toEqual(["in", "a", "b", "c"]);
  },
);
