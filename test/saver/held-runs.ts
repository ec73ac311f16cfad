import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { plainList } from "../support/graphs.js";
import { threadConfig } from "../support/scripted-thread.js";

export const DURABILITIES = ["sync", "async", "exit"] as const;

/** A place where work stops until the test lets it go on. */
export function gate() {
  let arrive, open;
  const reached = new Promise<void>((resolve) => (arrive = resolve));
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { reached, open: open as () => void, pass: () => (arrive(), opened) };
}

/** Where the node that is held stands in the graph. */
export const PLACES = ["in the root", "in a subgraph", "before a subgraph"] as const;

/** A graph that adds `re <label>` to its notes once `hold` has resolved. */
export function notesGraph(checkpointer, { list = plainList, place = PLACES[0], label = "", hold }: any = {}) {
  const line = (...nodes) =>
    new StateGraph(Annotation.Root({ notes: list() }))
      .addSequence(nodes.map((node, at) => [`step${at}`, node]) as never)
      .addEdge(START, "step0" as never);
  const wait = async (_, config) => (await hold?.(config), {});
  const reply = () => ({ notes: [`re ${label}`] });
  const held = (state, config) => wait(state, config).then(reply);
  const calling = (subgraph) => async (state) => ({ notes: (await subgraph.invoke(state)).notes.slice(-1) });
  const nodes = {
    "in the root": () => [held],
    "in a subgraph": () => [calling(line(held).compile())],
    "before a subgraph": () => [wait, calling(line(reply).compile())],
  }[place]();
  return line(...nodes).compile({ checkpointer });
}

/** Resolves to what a call gave: its value, or its error. */
export const outcomeOf = (call: Promise<unknown>): Promise<{ value?: any; error?: any }> =>
  call.then(
    (value) => ({ value }),
    (error) => ({ error }),
  );

/** Takes one turn, whose input is its label. */
export const say = (saver, label: string, { durability, config = threadConfig(), ...shape }: any = {}) =>
  notesGraph(saver, { ...shape, label }).invoke({ notes: [label] }, durability ? { ...config, durability } : config);

/** Starts a turn, and resolves when its node is running. `finish` lets it go on, and gives its outcome. */
export async function begin(saver, label: string, options: any = {}) {
  const { reached, open, pass } = gate();
  const hold = (config) => pass().then(() => options.afterwards?.(config));
  const outcome = outcomeOf(say(saver, label, { ...options, hold }));
  await Promise.race([reached, outcome]);
  return { finish: () => (open(), outcome) };
}

/** Runs `meanwhile` after the saver's next read, before the caller has the result. */
export function afterNextRead(saver, meanwhile: () => Promise<unknown>) {
  saver.getTuple = async (config) => {
    delete saver.getTuple;
    const tuple = await saver.getTuple(config);
    await meanwhile();
    return tuple;
  };
}

/** Holds the first reads until each saver in the list has made one, so that all see the same head. */
export function readTogether(savers: any[]) {
  const { open, pass } = gate();
  let left = savers.length;
  for (const saver of new Set(savers)) {
    const getTuple = saver.getTuple.bind(saver);
    saver.getTuple = async (config) => {
      const tuple = await getTuple(config);
      if (--left === 0) open();
      await pass();
      return tuple;
    };
  }
}

export const notesOf = async (saver, shape?: object, config = threadConfig()) =>
  (await notesGraph(saver, shape).getState(config)).values.notes ?? [];
