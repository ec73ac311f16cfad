import { expect, it } from "vitest";
import { applyChanges, follower } from "../../history/support.js";
import { MapStore } from "../../offload/objects.js";
import { collect } from "../../support/collect.js";
import { comparable } from "../../support/comparable.js";
import { useRedis } from "../../support/use-redis.js";
import { maintain } from "./random-maintenance.js";
import { RandomSession } from "./random-session.js";
import { expectSame } from "./tee-saver.js";

const ACTIONS = Number(process.env.PROPERTY_ACTIONS ?? 12);

const configOf = (thread_id, checkpoint_ns, checkpoint_id) => ({
  configurable: { thread_id, checkpoint_ns, checkpoint_id },
});
const nameOf = ({ namespace, checkpointId }) => `${namespace} ${checkpointId}`;

/** A change says nothing of the order of keys, or of a field that is `undefined`. */
function unordered(value) {
  if (Array.isArray(value)) return value.map(unordered);
  if (Object.getPrototypeOf(value ?? 0) !== Object.prototype) return comparable(value);
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return Object.fromEntries(fields.map(([key, field]) => [key, unordered(field)]));
}

/** A parent's state, with its child's changes, is the child's. */
async function checkChanges(session: RandomSession, entries) {
  const saver = session.coldSaver();
  const stateAt = async (namespace, id) => {
    const tuple = id && (await saver.getTuple(configOf(session.threadId, namespace, id)));
    const values = Object.entries(tuple?.checkpoint.channel_values ?? {});
    return Object.fromEntries(values.filter(([channel]) => !/^(branch:|join:|__pregel_)/.test(channel)));
  };
  for (const { namespace, checkpointId, parentId, changes } of entries) {
    const made = applyChanges(await stateAt(namespace, parentId), changes);
    expectSame(unordered(made), unordered(await stateAt(namespace, checkpointId)), "a parent with its changes");
  }
}

/** Each leaves the thread as it was, so that the ledger still holds. */
function rewritings(session: RandomSession) {
  const rewrite = (options?) => session.someSaver().rewrite(session.threadId, options);
  return {
    rewrite,
    "act beside a rewrite": () => Promise.all([session.act(), rewrite()]),
    "two rewrites and a compaction": () =>
      Promise.all([rewrite(), rewrite(), session.connect().compact(session.threadId)]),
    "offload and rewrite": () =>
      session
        .connect()
        .offload(session.threadId)
        .then(() => rewrite()),
    "change all text, and change it back": async () => {
      await rewrite({ text: (text) => `~${text}` });
      await rewrite({ text: (text) => (expect(text[0]).toBe("~"), text.slice(1)) });
    },
  };
}

export function historySuite(seeds: number[]) {
  const redis = useRedis();
  const cases = seeds.flatMap((seed) => [false, true].map((declares) => ({ seed, declares })));

  it.each(cases)(
    "rewrites and follows at random moments: seed $seed, declared $declares",
    async ({ seed, declares }) => {
      const shared = { prefix: redis.prefix(), offload: { url: new MapStore() } };
      const session = new RandomSession(`history ${seed} ${declares}`, declares, (options) =>
        redis.saver({ ...shared, ...options }),
      );
      const { random, threadId, ledger } = session;
      const stored = new Set<string>();
      const followed = [];
      let following = follower(session.coldSaver(), threadId);
      const catchUp = async () => {
        for (const { configurable } of ledger.kept(threadId))
          stored.add(`${configurable.checkpoint_ns} ${configurable.checkpoint_id}`);
        await expect.poll(() => followed.length + following.seen.length).toBeGreaterThanOrEqual(stored.size);
        const fresh = following.seen.splice(0);
        followed.push(...fresh);
        expect(followed.map(nameOf).toSorted()).toEqual([...stored].toSorted());
        if (!declares) await checkChanges(session, fresh);
      };
      const kinds = Object.entries(rewritings(session));
      try {
        for (let action = 0, next = random.int(0, 4); action < ACTIONS; action++) {
          await session.act();
          await catchUp();
          if (random.chance(0.6)) {
            const [name, rewrite] = kinds[next++ % kinds.length];
            session.trace.push(name);
            await rewrite();
            await catchUp();
          }
          if (random.chance(0.3)) {
            session.trace.push("follow from the cursor");
            following.stop.abort();
            expect(await following.ended).toBe(following.stop.signal.reason);
            following = follower(session.someSaver(), threadId, { after: followed.at(-1).cursor });
          }
          if (random.chance(0.2)) await maintain(session, false).then(catchUp);
          if (random.chance(0.1)) {
            session.trace.push("prune");
            following.stop.abort();
            ledger.notePruned((await session.someSaver().prune(threadId, { keepLast: 3 })).removedCheckpoints);
            const after = (await collect<any>(session.someSaver().changes(threadId, { values: false }))).at(-1).cursor;
            followed.at(-1).cursor = after;
            following = follower(session.someSaver(), threadId, { after });
          }
          await session.checkSome();
        }
        await session.checkAll();
      } catch (error) {
        throw new Error(`After: ${session.trace.join("; ")}`, { cause: error });
      }
    },
  );
}
