// LangGraph does not tell a saver which run a call belongs to. What it does pass on is enough:
// - A run's `getTuple` and all its writes share one `config.metadata` object, and one `config.signal`.
// - Its subgraphs have that signal among their abort signals.
// - `updateState` hands `put` the very `metadata.parents` that `getTuple` gave it, and gives `putWrites` the same config.
import type { RunnableConfig } from "@langchain/core/runnables";
import type { CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { LRUCache } from "lru-cache";
import type { Guard } from "../log/append.js";
import type { CheckpointChange, WritesChange } from "../log/change.js";
import type { Thread } from "../log/thread.js";
import { type Start, threadDeleted, Turn } from "./turn.js";

/** A read outside a run, which may be the start of an update. */
interface Look {
  readonly threadId: string;
  readonly start: Start;
  readonly step: unknown;
}

/** The latest such read of a thread. */
interface LastLook {
  readonly life: string | undefined;
  readonly id: string | undefined;
  /** How many reads found no checkpoint, and have not been followed by a first one. */
  empties: number;
}

const REMEMBERED_CHARACTERS = 1024 * 1024;
const ENTRY_CHARACTERS = 128;
/** An update writes sooner than this after its read. */
const UPDATE_MS = 30_000;

const isObject = (value: unknown): value is object => typeof value === "object" && value !== null;

function rootSignalOf(config: RunnableConfig): object | undefined {
  const signal: unknown = config.configurable?.__pregel_abort_signals?.externalAbortSignal ?? config.signal;
  return isObject(signal) ? signal : undefined;
}

/** Finds the turn that a call belongs to. A direct call belongs to none. */
export class Turns {
  private readonly byMetadata = new WeakMap<object, Turn>();
  private readonly bySignal = new WeakMap<object, Map<string, Turn>>();
  private readonly looks = new WeakMap<object, Look>();
  private readonly written = new WeakMap<RunnableConfig, WritesChange[]>();
  private readonly lastLooks = new LRUCache<string, LastLook>({
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (_, threadId) => threadId.length + ENTRY_CHARACTERS,
    ttl: UPDATE_MS,
    ttlResolution: 0,
  });

  /** The run that a call is made in. */
  of(config: RunnableConfig, threadId: string): Turn | undefined {
    const own = isObject(config.metadata) ? this.byMetadata.get(config.metadata) : undefined;
    if (own?.threadId === threadId) return own;
    const signal = config.configurable?.checkpoint_ns ? rootSignalOf(config) : undefined;
    return signal && this.bySignal.get(signal)?.get(threadId);
  }

  /** To call after a read in the root namespace. */
  noteRead(
    config: RunnableConfig,
    { id: threadId, cache }: Thread,
    start: Start,
    tuple: CheckpointTuple | undefined,
  ): void {
    const { metadata, signal, configurable } = config;
    if (!isObject(metadata) || !isObject(signal)) return this.noteLook(threadId, start, tuple);
    const running = this.of(config, threadId);
    // A run from a named checkpoint also asks for the head, to see whether that is the same.
    if (running?.start.isNamed && !start.isNamed && Object.hasOwn(configurable ?? {}, "checkpoint_id")) return;
    const turn = new Turn(threadId, start, signal);
    turn.cache = cache;
    this.byMetadata.set(metadata, turn);
    const root = rootSignalOf(config)!;
    const turns = this.bySignal.get(root) ?? new Map<string, Turn>();
    // A node may read its own thread, with a config that leads back to its run.
    if (turns.get(threadId) === running) this.bySignal.set(root, turns.set(threadId, turn));
  }

  /** For a checkpoint that no run writes: the update that does, if it is one. */
  forCheckpoint(
    config: RunnableConfig,
    threadId: string,
    change: CheckpointChange,
    metadata: CheckpointMetadata | undefined,
  ): Turn | undefined {
    const { source, step, parents } = metadata ?? {};
    if (change.namespace !== "" || !(source === "update" || source === "input" || source === "fork")) return undefined;
    const look = isObject(parents) ? this.looks.get(parents) : undefined;
    if (look?.threadId === threadId && step === Number(look.step) + 1) {
      if (source !== "fork" && change.header.parentId !== look.start.recordSet?.id) return undefined;
      const turn = new Turn(threadId, look.start);
      turn.earlier = this.written.get(config) ?? [];
      return turn;
    }
    const last = change.header.parentId === undefined ? this.lastLooks.get(threadId) : undefined;
    if (!last?.empties) return undefined;
    last.empties--;
    const isUpdate = source === "update" ? step === 0 : source === "input" && step === -1;
    return isUpdate
      ? new Turn(threadId, { version: undefined, head: undefined, recordSet: undefined, isNamed: false })
      : undefined;
  }

  /** For pending writes that no run makes. Those of an update must not bring back the thread that it read. */
  forWrites(config: RunnableConfig, threadId: string, change: WritesChange): Guard | undefined {
    const last = change.namespace === "" ? this.lastLooks.get(threadId) : undefined;
    if (last?.id !== change.id) return undefined;
    const written = this.written.get(config);
    if (written) written.push(change);
    else this.written.set(config, [change]);
    return guardLife(last);
  }

  private noteLook(threadId: string, start: Start, tuple: CheckpointTuple | undefined): void {
    const parents: unknown = tuple?.metadata?.parents;
    if (isObject(parents)) this.looks.set(parents, { threadId, start, step: tuple!.metadata!.step });
    const empties = start.head === undefined && !start.isNamed ? 1 + (this.lastLooks.get(threadId)?.empties ?? 0) : 0;
    this.lastLooks.set(threadId, { life: start.version?.life, id: tuple?.checkpoint.id, empties });
  }
}

const guards = new WeakMap<LastLook, Guard>();

/** The writes that follow one read share a guard, so that they can share a round trip. */
function guardLife(last: LastLook): Guard {
  let guard = guards.get(last);
  if (guard) return guard;
  guard = {
    isAborted: false,
    check(reader) {
      if (reader.view.exists && reader.version.life === last.life) return undefined;
      return reader
        .find("", last.id!)
        .then((found) => (found?.checkpoint ? undefined : Promise.reject(threadDeleted())));
    },
    accept() {},
  };
  guards.set(last, guard);
  return guard;
}
