import { isOfApplication, type StateChange, StateChanges, stepTo } from "../../checkpoint/feed/state-changes.js";
import { quote, RedisDeltaError } from "../../errors.js";
import { describe } from "../../log/describe.js";
import { read } from "../../log/reader.js";
import { threadNotFound } from "../../log/refusals.js";
import type { Thread } from "../../log/thread.js";
import { name } from "../format.js";
import { print, printJson, tell } from "../output.js";
import type { Session } from "../session.js";
import { abbreviated } from "../state/abbreviate.js";
import { plain } from "../state/plain.js";
import { readState, type State } from "../state/read-state.js";
import { changeLines, channelLines, labelled } from "../state/render.js";

interface Flags {
  namespace: string;
  changes?: boolean;
  channel?: string[];
  internal?: boolean;
  full?: boolean;
}

const notFound = (problem: string): RedisDeltaError => new RedisDeltaError("THREAD_NOT_FOUND", problem);
const parentOf = ({ tuple }: State): string | undefined => tuple.parentConfig?.configurable?.checkpoint_id;

function isWanted({ channel: named, internal }: Flags): (channel: string) => boolean {
  return (channel) => (named ? named.includes(channel) : internal === true || isOfApplication(channel));
}

async function stateAt(thread: Thread, id: string | undefined, flags: Flags): Promise<State> {
  const { namespace } = flags;
  const state = await readState(thread, namespace, id, isWanted(flags));
  if (state) return state;
  if (!(await describe(thread))) throw threadNotFound();
  const where =
    namespace === "" ? "the root graph; a subgraph's needs --namespace" : `the namespace ${quote(namespace)}`;
  throw notFound(`There is no checkpoint ${id === undefined ? "" : `${quote(id)} `}in ${where}.`);
}

function changesAt(thread: Thread, { tuple }: State, flags: Flags): Promise<StateChange[]> {
  return read(thread, async (reader) => {
    const record = (await reader.find(flags.namespace, tuple.checkpoint.id))?.checkpoint;
    const step = record && (await stepTo(reader, record));
    if (!step || (step.record.parentId !== undefined && !step.parent?.checkpoint)) {
      throw notFound("The checkpoint's parent is no longer stored, so there is nothing to compare it with.");
    }
    const changes = await new StateChanges(reader, isWanted(flags)).of(step);
    return changes.map((change) => ({ ...change, value: plain(change.value) }));
  });
}

function heading(state: State): string[] {
  const { checkpoint, metadata } = state.tuple;
  const step = metadata?.source === undefined ? "" : `, step ${metadata.step} (${metadata.source})`;
  return [
    `Checkpoint  ${name(checkpoint.id)}`,
    `Parent      ${name(parentOf(state) ?? "none")}`,
    `Made        ${checkpoint.ts}${step}`,
    "",
  ];
}

export async function run(session: Session, [threadId, id]: [string, string?], flags: Flags): Promise<void> {
  const [state, changes] = await session.inThread("show", threadId, async (thread) => {
    const found = await stateAt(thread, id, flags);
    return [found, flags.changes ? await changesAt(thread, found, flags) : undefined] as const;
  });
  const { checkpoint, metadata, pendingWrites: written = [] } = state.tuple;
  const pendingWrites = written
    .filter(([, channel]) => isWanted(flags)(channel))
    .map(([taskId, channel, value]) => ({ taskId, channel, value: plain(value) }));
  if (session.json) {
    const place = { id: checkpoint.id, parentId: parentOf(state) ?? null };
    const body = changes ? { changes } : { channels: Object.fromEntries(state.channels), pendingWrites };
    return printJson({ ...place, time: checkpoint.ts, metadata: plain(metadata), ...body });
  }
  let isCut = false;
  const shown = (lines: string[]): string[] => {
    const short = flags.full ? lines : abbreviated(lines);
    isCut ||= short.some((line, i) => line !== lines[i]);
    return short;
  };
  const changed = changes && shown(changes.flatMap(changeLines));
  const body = changed
    ? changed.length > 0
      ? changed
      : ["No changes."]
    : stateLines(state, pendingWrites, flags, shown);
  await print([...heading(state), ...body]);
  if (isCut) tell("Large values are abbreviated; --full prints them whole.");
}

function stateLines(
  state: State,
  pendingWrites: readonly { channel: string; value: unknown }[],
  flags: Flags,
  shown: (lines: string[]) => string[],
): string[] {
  const channels = [...state.channels].flatMap(([channel, view]) => shown(channelLines(channel, view)));
  const pending = pendingWrites
    .flatMap(({ channel, value }) => shown(labelled(name(channel), value)))
    .map((line) => `  ${line}`);
  return [
    ...(channels.length > 0
      ? channels
      : [flags.channel ? "No such channel has a value here." : "No channel has a value."]),
    ...(pending.length > 0 ? ["", "Written by the tasks that ran from here:", ...pending] : []),
  ];
}
