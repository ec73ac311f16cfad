// Every script of releases 0.1 and 0.2 begins with the field `format` of a thread's `meta`, and answers FORMAT_TOO_NEW to
// a number above its own. The fast path of 0.2 first compares the field `state`, and 0.2 reads `erased` as a mark.
import { expect, it } from "vitest";
import { frozen } from "../fixtures/releases.js";
import { MapStore } from "../offload/objects.js";
import { chat } from "../support/graphs.js";
import { putValues, threadConfig } from "../support/scripted-thread.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { become, keyOf } from "./support.js";

const keyspace = useKeyspace();

it.each<[string, (saver) => Promise<unknown>]>([
  ["has one event", (saver) => putValues(saver, threadConfig(), { n: 1 })],
  ["is sealed", (saver) => chat(saver, 0, 2).then(() => saver.end())],
  ["is pruned", (saver) => chat(saver, 0, 2).then(() => saver.prune("t", { keepLast: 1 }))],
  ["is a copy", (saver) => chat(saver, 0, 1, threadConfig("a")).then(() => saver.copyThread("a", "t"))],
  ["is offloaded", (saver) => chat(saver, 0, 2).then(() => saver.offload("t"))],
  ["is converted", (saver) => become(keyspace, frozen("0.2", "hot")).then(() => saver.compact("t"))],
])("releases 0.1 and 0.2 find a format that they refuse in a thread that %s", async (_, make) => {
  await make(keyspace.saver({ offload: { url: new MapStore() } }));
  expect(await keyspace.redis.client.hmget(keyOf(keyspace, "meta"), "format", "state", "erased")).toEqual([
    "3",
    null,
    null,
  ]);
});
