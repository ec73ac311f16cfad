import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { openEmpty, type Subject } from "../measure/subject.js";
import { bytes, count } from "../report/units.js";
import { type SaverName, saverTitle } from "../savers/contenders.js";
import { type Section, table } from "../section.js";
import { Prose } from "../workloads/prose.js";
import { ScriptedModel } from "../workloads/scripted-model.js";

const FILE_LENGTH = 100_000;
const EDIT_LENGTH = 20;
const MARKS = 5;

type Turn = (checkpointer: BaseCheckpointSaver, turn: number) => Promise<unknown>;
const config = { configurable: { thread_id: "thread" } };

/** A deep agent writes a file, and in each later turn replaces a name that stands in five places of it. */
async function editingAgent(prose: Prose): Promise<Turn> {
  const { createDeepAgent } = await import("deepagents");
  const nameAt = (turn: number): string => `name_${turn}_`.padEnd(EDIT_LENGTH, "x");
  const content = Array.from({ length: MARKS }, () => nameAt(0) + prose.next(FILE_LENGTH / MARKS)).join("\n");
  const file_path = "/draft.md";
  return async (checkpointer, turn) => {
    const edit = { file_path, old_string: nameAt(turn - 1), new_string: nameAt(turn), replace_all: true };
    const model = new ScriptedModel({
      toolCall: () =>
        turn === 0 ? { name: "write_file", args: { file_path, content } } : { name: "edit_file", args: edit },
      answer: () => prose.next(100),
    });
    const { files } = await createDeepAgent({ model, checkpointer }).invoke({ messages: [prose.next(100)] }, config);
    if (!JSON.stringify(files).includes(nameAt(turn))) throw new Error(`The edit of turn ${turn} was not made.`);
  };
}

/** Each turn hands the whole state, with its large field, to a tool. */
async function sendingState(prose: Prose): Promise<Turn> {
  const document = prose.next(FILE_LENGTH);
  const say = () => ({ messages: [new AIMessage(prose.next(400))] });
  const builder = new StateGraph(Annotation.Root({ ...MessagesAnnotation.spec, document: Annotation<string>() }))
    .addNode("agent", say)
    .addNode("tool", say)
    .addEdge(START, "agent")
    .addConditionalEdges("agent", (state) => [new Send("tool", { state })]);
  return (checkpointer, turn) => {
    const messages = [new HumanMessage(prose.next(400))];
    return builder.compile({ checkpointer }).invoke(turn === 0 ? { messages, document } : { messages }, config);
  };
}

const SHAPES = {
  "An agent edits a 100 kB file": editingAgent,
  "A Send carries a 100 kB state": sendingState,
};
type Shape = keyof typeof SHAPES;

/** The stored bytes after `turns` turns, and after twice as many. */
export async function measureGrowth(
  job: Subject & { shape: Shape; turns: number; workers: number },
): Promise<number[]> {
  const backend = await openEmpty(job);
  const savers = Array.from({ length: job.workers }, () => backend.newSaver!());
  const takeTurn = await SHAPES[job.shape](new Prose());
  const sizes: number[] = [];
  for (let turn = 0; turn < 2 * job.turns; turn++) {
    await takeTurn(savers[turn % job.workers]!, turn);
    if ((turn + 1) % job.turns === 0) sizes.push((await savers[0]!.stats("thread")).bytes);
  }
  return sizes;
}

interface Row {
  shape: Shape;
  saver: SaverName;
  workers: number;
  sizes: number[];
}

const perTurn = (turns: number, row?: Row): number => ((row?.sizes[1] ?? NaN) - (row?.sizes[0] ?? NaN)) / turns;

const section: Section<{ turns: number; rows: Row[] }> = {
  title: "Large values that change a little",
  method:
    "The agent is `createDeepAgent`, calling `edit_file` with `replace_all` once a turn. Two workers take turns, each with a cache of its own. Sizes are of the stored data, without Redis's overhead, and include the turn's messages.",
  async measure(bench) {
    const turns = bench.size(50);
    const rows: Row[] = [];
    const runs = [
      ["ours", 1],
      ["ours", 2],
    ] as const;
    for (const shape of Object.keys(SHAPES) as Shape[]) {
      // Loading the agent's library takes seconds in each run.
      for (const [saver, workers] of turns < 10 && SHAPES[shape] === editingAgent ? [runs[1]] : runs) {
        const sizes = await bench.run(measureGrowth, saver, { shape, turns, workers });
        if (sizes) rows.push({ shape, saver, workers, sizes });
      }
    }
    return { turns, rows };
  },
  tables: ({ turns, rows }) => [
    table("", rows, {
      State: (row) => row.shape,
      Saver: saverTitle,
      Workers: (row) => count(row.workers),
      [`${count(turns)} turns`]: (row) => bytes(row.sizes[0]),
      [`${count(2 * turns)} turns`]: (row) => bytes(row.sizes[1]),
      "A later turn": (row) => bytes(perTurn(turns, row)),
    }),
  ],
};
export default section;
