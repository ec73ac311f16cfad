// The saver tells runs apart by details of LangGraph's config, which a version may change. This prints, as JSON, how turns
// that overlap came out under each durability, in the root graph and in a subgraph.
import { once } from "node:events";
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { RedisDeltaSaver } from "langgraph-redis-delta";

const [url, prefix, ending] = process.argv.slice(2);
const [saver, other] = [0, 1].map(() => new RedisDeltaSaver(url, { prefix }));
// A subgraph hands back the notes that it was given, too.
const notes = Annotation({ reducer: (a, b) => [...new Set([...a, ...b])], default: () => [] });
const State = Annotation.Root({ notes });
const outcomeOf = (promise) =>
  promise.then(
    () => "stored",
    (error) => error.code ?? error.message,
  );

function threadOf(id, durability, place) {
  function graphOf(checkpointer, hold) {
    const reply = async (state, config) => (await hold?.(config), { notes: [`re ${state.notes.at(-1)}`] });
    const builderOf = (node) => new StateGraph(State).addNode("reply", node).addEdge(START, "reply");
    return builderOf(place === "root" ? reply : builderOf(reply).compile()).compile({ checkpointer });
  }
  const on = { configurable: { thread_id: id } };
  const say = (note, { by = saver, hold, config } = {}) =>
    graphOf(by, hold).invoke({ notes: [note] }, { ...on, durability, ...config });

  /** Starts a turn and resolves, once it is in its node, to a function that lets it finish. */
  const begin = (note, options) =>
    new Promise((reached, failed) => {
      const hold = () => new Promise((open) => reached(() => (open(), outcomeOf(turn))));
      const turn = say(note, { ...options, hold });
      turn.catch(failed);
    });
  const update = (note, config = on) => graphOf(other).updateState(config, { notes: [note] }, "reply");
  return { id, say, begin, update, state: () => graphOf(other).getState(on) };
}

/** Which of two calls wins is a matter of timing. The winner's last note must end the head. */
async function decided(thread, outcomes) {
  const last = (await thread.state()).values.notes.at(-1);
  return { outcomes: Object.values(outcomes).toSorted(), head: outcomes[last] };
}

async function race(thread, by) {
  const [finishX, y] = [await thread.begin("x"), await outcomeOf(thread.say("y", { by }))];
  return decided(thread, { "re x": await finishX(), "re y": y });
}

const scenarios = {
  twoSavers: (thread) => race(thread, other),
  oneSaver: (thread) => race(thread, saver),
  async update(thread) {
    const [finish, edit] = [await thread.begin("x"), await outcomeOf(thread.update("edit"))];
    return decided(thread, { "re x": await finish(), edit });
  },
  async deleted(thread) {
    const finish = await thread.begin("x");
    await other.deleteThread(thread.id);
    const outcome = await finish();
    const exists = (await other.getThreadInfo(thread.id)) !== undefined;
    return { outcome, exists, anew: (await thread.say("y")).notes };
  },
  async fork(thread) {
    const { config } = await thread.state();
    await thread.say("second");
    const finish = await thread.begin("x", { config });
    const outcomes = [await outcomeOf(thread.say("y", { by: other, config })), await finish()];
    await thread.update("edit", config);
    const edited = (await thread.state()).values.notes;
    await thread.say("z", { config });
    return { outcomes, edited, head: (await thread.state()).values.notes };
  },
  async abort(thread) {
    const stop = new AbortController();
    const hold = async ({ signal }) => {
      queueMicrotask(() => stop.abort());
      await once(signal, "abort");
      throw signal.reason;
    };
    const aborted = await thread.say("x", { hold, config: { signal: stop.signal } }).catch(({ message }) => message);
    const outcome = await outcomeOf(thread.say("y"));
    // Whether the aborted input was stored in time is left open.
    const head = (await thread.state()).values.notes.filter((note) => note !== "x");
    return { wasAborted: /abort/i.test(aborted), outcome, head };
  },
};

const seen = {};
for (const durability of ["async", "sync", "exit"]) {
  for (const place of ["root", "subgraph"]) {
    const results = (seen[`${durability} ${place}`] = {});
    for (const [name, scenario] of Object.entries(scenarios)) {
      const thread = threadOf(`${durability} ${place} ${name}`, durability, place);
      await thread.say("first");
      results[name] = await scenario(thread).catch((error) => ({ error: error.code, message: error.message }));
    }
  }
}
console.log(JSON.stringify(seen));
if (ending === "reject") void Promise.reject(new Error("The application's own mistake."));
