import { expect, it } from "vitest";
import { chat, readChat, transcript } from "../support/graphs.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { keyed } from "./support.js";

const keyspace = useKeyspace();

it("reads 100 turns cold with few of the serde's calls in series", async () => {
  const serde = keyed("a");
  await chat(keyspace.saver({ serde }), 0, 100);
  // A call is one deeper than the deepest that had ended when it began.
  let [calls, depth] = [0, 0];
  const counted =
    (call) =>
    async (...args) => {
      const own = depth + 1;
      calls++;
      await new Promise((resolve) => setTimeout(resolve));
      return call(...args).finally(() => (depth = Math.max(depth, own)));
    };
  const slow = { dumpsTyped: counted(serde.dumpsTyped), loadsTyped: counted(serde.loadsTyped) };
  expect(await readChat(keyspace.saver({ serde: slow }))).toEqual(transcript(100));
  expect(calls).toBeGreaterThan(200);
  expect(depth).toBeLessThanOrEqual(20);
});
