import { type Run, RUN_STATUSES, type RunStatus } from "../../runs/run.js";
import { StoredRuns } from "../../runs/stored-runs.js";
import { name, time } from "../format.js";
import { outputClosed, print, printJson, tell } from "../output.js";
import type { Session } from "../session.js";

const PAGE = 200;

interface Flags {
  status?: RunStatus[];
  owner?: string;
  limit?: number;
}

function row(status: string, created: string, graph: string, runId: string, threadId: string): string {
  return [status.padEnd(11), created.padEnd(20), graph.padEnd(12), runId.padEnd(36), threadId].join("  ");
}

async function* listed({ saver }: Session, { status: statuses, owner, limit = PAGE }: Flags): AsyncGenerator<Run> {
  const runs = new StoredRuns(saver);
  for (const status of new Set(statuses ?? RUN_STATUSES)) {
    let cursor: string | undefined;
    do {
      const page = await runs.find({ status, owner, cursor, limit: Math.min(limit, PAGE) });
      yield* page.runs;
      cursor = page.cursor;
    } while (cursor);
  }
}

export async function run(session: Session, _: [], flags: Flags): Promise<void> {
  let count = 0;
  for await (const found of listed(session, flags)) {
    if (count === 0 && !session.json) await print(row("STATUS", "CREATED", "GRAPH", "RUN", "THREAD"));
    const { status, createdAt, graph, runId, threadId } = found;
    await (session.json
      ? printJson(found)
      : print(row(status, time(createdAt), name(graph), name(runId), name(threadId))));
    if (++count === flags.limit || outputClosed()) return;
  }
  if (count === 0)
    tell((flags.status ?? flags.owner) ? "No run fits the filters." : "There are no runs under this prefix.");
}
