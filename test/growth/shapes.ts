import { AIMessage, HumanMessage, RemoveMessage } from "@langchain/core/messages";
import { Annotation, entrypoint, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { seededRandom, textOf } from "../support/seeded-random.js";

// Each shape is a graph that takes `{ turn }`. `size` is that of a value which does not grow.

const range = (length: number) => Array.from({ length }, (_, n) => n);
const state = (fields) => Annotation.Root({ turn: Annotation(), ...fields });
const oneNode = (fields, node) => new StateGraph(state(fields)).addNode("node", node).addEdge(START, "node");
/** A graph whose channel `x` is `next(x, turn)` after each turn. */
const changing = (next) => oneNode({ x: Annotation() }, ({ x, turn }) => ({ x: next(x, turn) }));
const merged = () => Annotation({ reducer: (files, edits) => ({ ...files, ...edits }), default: () => ({}) });
const DOC = textOf("document", 100_000);
const CHINESE = DOC.slice(0, 40_000).replace(/./g, (char) => String.fromCharCode(0x4e00 + char.charCodeAt(0)));
const bytesOf = (label, length) => Buffer.from(textOf(label, length));
const files = (count, make) => Object.fromEntries(range(count).map((n) => [`/src/${n}.ts`, make(textOf(n, 10_000))]));
const code = (name) =>
  range(1500).map((n) => `  const value${n} = await ${n % 15 ? "compute" : name}(input, options, ${n});\n`);

export function edited(text: string, turn: number) {
  const random = seededRandom("edit", turn);
  for (let edits = random.int(2, 5); edits > 0; edits--) {
    const at = random.int(0, text.length - 20);
    text = text.slice(0, at) + random.text(20) + text.slice(at + 20);
  }
  return text;
}

function rescored(items, turn) {
  const random = seededRandom("score", turn);
  return items.map((item) => ({ ...item, score: random.int(0, 9999) / 10_000 })).toSorted((a, b) => b.score - a.score);
}

const calling = (input) => {
  const inner = oneNode({ text: Annotation(), length: Annotation() }, ({ text }) => ({
    length: text.length,
  })).compile();
  return oneNode({ x: Annotation() }, async ({ turn }) => ({ x: (await inner.invoke({ text: input(turn) })).length }));
};

const sending = (next, args) =>
  new StateGraph(state({ x: Annotation(), notes: Annotation({ reducer: (a, b) => [...a, ...b], default: () => [] }) }))
    .addNode("plan", ({ x, turn }) => (next(x, turn) === x ? {} : { x: next(x, turn) }))
    .addNode("tool", ({ turn }) => ({ notes: [textOf(turn)] }))
    .addEdge(START, "plan")
    .addConditionalEdges("plan", (values) => [new Send("tool", { turn: values.turn, ...args(values) })]);

const wide = (value) =>
  oneNode(Object.fromEntries(range(200).map((n) => [`c${n}`, Annotation()])), ({ turn }) =>
    Object.fromEntries((turn === 0 ? range(200) : [(turn * 7) % 200]).map((n) => [`c${n}`, value(`${n} ${turn}`)])),
  );

const history = (turn) => range(turn + 1).map((n) => textOf(n));

export const SHAPES: Record<string, { graph; size?: number; perTurn?: number }> = {
  "a document with a few edits": { graph: changing((x = DOC, turn) => edited(x, turn)), size: 100_000 },
  "a Chinese document with a few edits": { graph: changing((x = CHINESE, turn) => edited(x, turn)), size: 120_000 },
  "a name replaced all over a file of code": {
    graph: changing((_, turn) => code(`step${turn}`).join("")),
    size: 80_000,
  },
  "a document whose sections change places": {
    graph: changing((x = DOC, turn) => x.slice(60_000) + x.slice(30_000 + turn, 60_000) + x.slice(0, 30_000 + turn)),
    size: 100_000,
  },
  "a revision header on a growing string": {
    graph: changing((x = "", turn) => `rev ${turn}\n${x.replace(/^rev \d+\n/, "")}${textOf(turn)}`),
  },
  "a JSON string with a count and a list": {
    graph: changing((_, turn) => JSON.stringify({ count: turn, items: history(turn) })),
  },
  "a prompt with the time at its top": {
    graph: changing((_, turn) => `It is ${turn * 977}.\n${history(turn).join("\n")}\nAnswer.`),
  },
  "a prompt made of some stored documents": {
    graph: oneNode({ docs: Annotation(), x: Annotation() }, ({ turn, docs }) => {
      const all = docs ?? range(12).map((n) => textOf(n, 8000));
      return {
        ...(docs ? {} : { docs: all }),
        x: range(4)
          .map((n) => all[(turn * 5 + n * 7) % 12])
          .join("\n"),
      };
    }),
  },
  "a log that keeps its last 50 kB": {
    graph: changing((x = DOC, turn) => (x + textOf(turn)).slice(-50_000)),
    size: 50_000,
  },
  "a string that is prepended to in each of four steps": {
    graph: oneNode({ x: Annotation() }, ({ x = "" }) => ({ x: textOf(x.length, 100) + x })).addConditionalEdges(
      "node",
      ({ x }) => (x.length % 400 === 0 ? "__end__" : "node"),
    ),
  },
  "a list that is re-scored and re-sorted": {
    graph: changing((x = range(100).map((n) => ({ text: textOf(n, 500) })), turn) => rescored(x, turn)),
    size: 50_000,
  },
  "a growing list that is re-scored and re-sorted": {
    graph: changing((x = [], turn) => rescored([...x, { text: textOf(turn, 800) }], turn)),
  },
  "one message replaced with longer content": {
    graph: oneNode(MessagesAnnotation.spec, ({ turn }) => ({
      messages: [new HumanMessage(`turn ${turn}`), new AIMessage({ id: "draft", content: history(turn).join("") })],
    })),
  },
  "a history rebuilt with new ids": {
    graph: oneNode(MessagesAnnotation.spec, ({ turn }) => ({
      messages: [
        new RemoveMessage({ id: "__remove_all__" }),
        ...range(turn + 1).map((n) => new HumanMessage({ id: `${turn}-${n}`, content: textOf(n, 800) })),
      ],
    })),
  },
  "one of many files edited through a reducer": {
    graph: oneNode({ x: merged() }, ({ x, turn }) => {
      const name = `/src/${(turn * 7) % 20}.ts`;
      return {
        x: turn === 0 ? files(20, (content) => ({ content })) : { [name]: { content: edited(x[name].content, turn) } },
      };
    }),
    size: 20_000,
  },
  "a file that is renamed and edited": {
    graph: changing((x = files(20, (content) => content), turn) => {
      const [[, content], ...rest] = Object.entries<string>(x);
      return Object.fromEntries([...rest, [`/moved/${turn}.ts`, edited(content, turn)]]);
    }),
    size: 20_000,
  },
  "a draft that moves between channels as it is edited": {
    graph: oneNode({ a: Annotation(), b: Annotation() }, ({ a, b, turn }) =>
      turn % 2 ? { a: null, b: { draft: [edited(a, turn)] } } : { a: edited(b?.draft[0] ?? DOC, turn), b: null },
    ),
    size: 100_000,
  },
  "three contexts that take turns": { graph: changing((_, turn) => textOf(turn % 3, 20_000)), size: 20_000 },
  "a growing Buffer": {
    graph: changing((x = Buffer.alloc(0), turn) => Buffer.concat([x, bytesOf(turn, 400)])),
  },
  "a Uint8Array within a record, with a few bytes changed": {
    graph: changing((x = { pixels: new Uint8Array(bytesOf(0, 30_000)) }, turn) => ({
      pixels: x.pixels.with(turn * 13, 0).with(20_000 + turn, 1),
    })),
    size: 30_000,
  },
  "a growing Map": { graph: changing((x, turn) => new Map(x).set(turn, { text: textOf(turn) })) },
  "a growing Set": { graph: changing((x, turn) => new Set(x).add(textOf(turn))) },
  "a subgraph whose input is a long string": { graph: calling(() => DOC), size: 100_000 },
  "a subgraph whose input is a growing string": { graph: calling((turn) => history(turn + 5).join("")) },
  "a Send that carries the state": {
    graph: sending(
      (x = DOC) => x,
      (values) => ({ state: values }),
    ),
    size: 100_000,
  },
  "a Send that carries a state which is edited": {
    graph: sending(
      (x = DOC, turn) => edited(x, turn),
      (values) => ({ state: values }),
    ),
    size: 100_000,
  },
  "a Send that carries one of many files": {
    graph: sending(
      (x = files(20, (content) => content)) => x,
      ({ x, turn }) => ({ file: x[`/src/${turn % 20}.ts`] }),
    ),
    size: 30_000,
  },
  "an entrypoint that is given the whole transcript": {
    graph: {
      compile: ({ checkpointer }) => {
        const run = entrypoint({ name: "count", checkpointer }, async ({ text }) => ({ x: text.length }));
        const invoke = ({ turn }, config) => run.invoke({ text: history(turn + 5).join("") }, config);
        return { invoke, getState: (config) => run.getState(config) };
      },
    },
  },
  "200 small channels": { graph: wide((label) => textOf(label, 10)), perTurn: 3000 },
  "200 large channels": { graph: wide((label) => textOf(label, 300)), perTurn: 3000 },
};

/** LangGraph's serializer, which the tests' serde wraps, does not keep a typed array as it is. */
export const PLAIN_SHAPES: typeof SHAPES = {
  "a Float32Array with one cell changed": {
    graph: changing((x = Float32Array.from(range(25_000), Math.sin), turn) => x.with(turn * 31, turn)),
    size: 100_000,
  },
};
