import { setTimeout as sleep } from "node:timers/promises";
import { MemorySaver, type SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { percentile, repeat, time } from "../measure/sampling.js";
import { converse, openEmpty, type Subject } from "../measure/subject.js";
import { count, ms } from "../report/units.js";
import { type Section, table } from "../section.js";

const SERDE_MS = 5;

interface Row {
  turns: number;
  followMs: number;
  treeMs: number;
  rewriteMs: number;
}

async function medianMs(action: () => Promise<unknown>): Promise<number> {
  return percentile(await repeat(() => time(action), { least: 5, most: 5, budgetMs: 0 }), 0.5);
}

export async function measureHistory(job: Subject & { lengths: number[] }): Promise<Row[]> {
  const backend = await openEmpty(job);
  const conversation = converse(job, "chat");
  const { threadId } = conversation;
  const rows: Row[] = [];
  for (const turns of job.lengths) {
    const saver = backend.newSaver!();
    await conversation.talk(await conversation.graphOn(saver), turns - conversation.turns);
    await saver.end();
    const follow = async (values: boolean) => {
      let checkpoints = 0;
      for await (const _ of backend.newSaver!().changes(threadId, { values })) checkpoints++;
      if (checkpoints !== 3 * turns) throw new Error(`${checkpoints} checkpoints came of ${turns} turns.`);
    };
    const [followMs, treeMs] = [await medianMs(() => follow(true)), await medianMs(() => follow(false))];
    const rewriteMs = await medianMs(async () => {
      await backend.newSaver!().copyThread(threadId, "copy", { overwrite: true });
      await backend.newSaver!().rewrite("copy", { text: (text) => text.replaceAll("the", "a") });
    });
    rows.push({ turns, followMs, treeMs, rewriteMs });
  }
  return rows;
}

export async function measureSlowSerde(job: Subject & { turns: number }): Promise<number> {
  const backend = await openEmpty(job);
  const conversation = converse(job, "chat");
  const { serde } = new MemorySaver();
  const writer = backend.newSaver!({ serde });
  await conversation.talk(await conversation.graphOn(writer), job.turns);
  await writer.end();
  const slow: SerializerProtocol = {
    dumpsTyped: (value) => sleep(SERDE_MS).then(() => serde.dumpsTyped(value)),
    loadsTyped: (type, bytes) => sleep(SERDE_MS).then(() => serde.loadsTyped(type, bytes)),
  };
  return medianMs(async () => conversation.read(await conversation.graphOn(backend.newSaver!({ serde: slow }))));
}

const section: Section<{ rows: Row[]; serdeTurns: number; slowReadMs: number | undefined }> = {
  title: "Following, rewriting and a slow serde",
  method: `Each figure is the median of five, in a process that has nothing cached. The rewrite changes nearly every message, and its time includes making the copy that it works on. The slow serde waits ${SERDE_MS} ms in each call, as for a key service.`,
  async measure(bench) {
    const [lengths, serdeTurns] = [[bench.size(125), bench.size(500)], bench.size(100)];
    const rows = (await bench.run(measureHistory, "ours", { lengths })) ?? [];
    return { rows, serdeTurns, slowReadMs: await bench.run(measureSlowSerde, "ours", { turns: serdeTurns }) };
  },
  tables: ({ rows, serdeTurns, slowReadMs }) => [
    table("", rows, {
      Turns: (row) => count(row.turns),
      "`changes`": (row) => ms(row.followMs),
      "With `values: false`": (row) => ms(row.treeMs),
      "`rewrite`": (row) => ms(row.rewriteMs),
    }),
    table("Behind a slow serde", [slowReadMs], { Turns: () => count(serdeTurns), "Cold read": (time) => ms(time) }),
  ],
};
export default section;
