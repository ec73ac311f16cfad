// LangGraph does not tell a saver which run a call belongs to. What it does pass on is enough:
// - A run's `getTuple` and all its writes share one `config.metadata` object.
// - Only a run has a `config.writer`, and its subgraphs have the same one.
// - `updateState` hands `put` the very `metadata.parents` that `getTuple` gave it, and gives `putWrites` the same config.
//   The id of its first task follows from the checkpoint's.
import type { RunnableConfig } from "@langchain/core/runnables";
import { type CheckpointMetadata, type CheckpointTuple, INTERRUPT, uuid5 } from "@langchain/langgraph-checkpoint";
import { LRUCache } from "lru-cache";
import type { CheckpointChange, WritesChange } from "../log/change.js";
import type { Thread } from "../log/thread.js";
import { type Start, Turn } from "./turn.js";

/** A read outside a run, which may be the start of an update. */
interface Look {
  readonly threadId: string;
  readonly id: string;
  readonly start: Start;
  readonly step: unknown;
}

/** The latest such read that found one checkpoint, or that found none. */
interface LastLook {
  readonly start: Start;
  /** How many reads there have been. Each that found no checkpoint may be followed by one update. */
  unused: number;
}

/** An update that has begun with pending writes. */
interface Update {
  readonly turn: Turn;
  readonly written: WritesChange[];
}

const NOTHING: Start = {
  version: undefined,
  head: undefined,
  isNamed: false,
  sight: { namespace: "", id: "", writes: 0, newest: "" },
};
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const REMEMBERED_CHARACTERS = 1024 * 1024;
const ENTRY_CHARACTERS = 256;
/** An update writes sooner than this after its read. */
const UPDATE_MS = 30_000;

const isObject = (value: unknown): value is object => typeof value === "object" && value !== null;

const lookName = (threadId: string, namespace: string, id: string): string => JSON.stringify([threadId, namespace, id]);

function beginsUpdate({ id, taskId }: WritesChange): boolean {
  return UUID.test(id) && [INTERRUPT, "__input__"].some((name) => uuid5(name, id) === taskId);
}

/** A run or an update from a named checkpoint also asks for the head, to see whether that is the same. */
function asksIfHead({ configurable }: RunnableConfig, start: Start): boolean {
  return !start.isNamed && Object.hasOwn(configurable ?? {}, "checkpoint_id");
}

function writerOf(config: RunnableConfig): object | undefined {
  return "writer" in config && typeof config.writer === "function" ? config.writer : undefined;
}

/** Whether a call comes from a run, and not from `getState`, an update or the application itself. */
export function isInRun(config: RunnableConfig): boolean {
  return writerOf(config) !== undefined;
}

/** Finds the turn that a call belongs to. A direct call belongs to none. */
export class Turns {
  private readonly byMetadata = new WeakMap<object, Turn>();
  private readonly byWriter = new WeakMap<object, Map<string, Turn>>();
  private readonly looks = new WeakMap<object, Look>();
  private readonly updates = new WeakMap<RunnableConfig, Update>();
  private readonly lastLooks = new LRUCache<string, LastLook>({
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (_, name) => name.length + ENTRY_CHARACTERS,
    ttl: UPDATE_MS,
    ttlResolution: 0,
  });

  /** The run that a call is made in. */
  of(config: RunnableConfig, threadId: string): Turn | undefined {
    const own = isObject(config.metadata) ? this.byMetadata.get(config.metadata) : undefined;
    if (own?.threadId === threadId) return own;
    const writer = config.configurable?.checkpoint_ns ? writerOf(config) : undefined;
    return writer && this.byWriter.get(writer)?.get(threadId);
  }

  /** To call after any read but that of a run's subgraph. */
  noteRead(
    config: RunnableConfig,
    { id: threadId, cache }: Thread,
    start: Start,
    tuple: CheckpointTuple | undefined,
  ): void {
    const [{ metadata }, writer] = [config, writerOf(config)];
    if (!isObject(metadata) || !writer) return this.noteLook(config, threadId, start, tuple);
    if (this.of(config, threadId)?.start.isNamed && asksIfHead(config, start)) return;
    const turn = new Turn(threadId, start);
    turn.cache = cache;
    this.byMetadata.set(metadata, turn);
    // A node may read its own thread, with a config that leads back to its run.
    if (config.configurable?.__pregel_read !== undefined) return;
    this.byWriter.set(writer, (this.byWriter.get(writer) ?? new Map<string, Turn>()).set(threadId, turn));
  }

  /** For a checkpoint that no run writes: the update that does, if it is one. */
  forCheckpoint(
    config: RunnableConfig,
    threadId: string,
    { namespace, header }: CheckpointChange,
    metadata: CheckpointMetadata | undefined,
  ): Turn | undefined {
    const { source, step, parents } = metadata ?? {};
    if (!(source === "update" || source === "input" || source === "fork")) return undefined;
    const look = isObject(parents) ? this.looks.get(parents) : undefined;
    if (look?.threadId === threadId && look.start.sight.namespace === namespace && step === Number(look.step) + 1) {
      if (source !== "fork" && header.parentId !== look.id) return undefined;
      return new Turn(threadId, look.start, this.updates.get(config)?.written);
    }
    const isFirst = source === "update" ? step === 0 : source === "input" && step === -1;
    const last =
      isFirst && header.parentId === undefined ? this.lastLooks.get(lookName(threadId, namespace, "")) : undefined;
    if (!last?.unused) return undefined;
    last.unused--;
    return new Turn(threadId, namespace === "" ? NOTHING : last.start);
  }

  /**
   * For pending writes that no run makes: the update that does, if it is one. They do not say which read they follow, so
   * they are held to the latest of their checkpoint. The update's checkpoint does say, and is held to that.
   */
  forWrites(config: RunnableConfig, threadId: string, change: WritesChange): Turn | undefined {
    let update = this.updates.get(config);
    if (!update) {
      const last = this.lastLooks.get(lookName(threadId, change.namespace, change.id));
      if (!last || !beginsUpdate(change)) return undefined;
      this.updates.set(config, (update = { turn: new Turn(threadId, last.start), written: [] }));
    }
    update.written.push(change);
    return update.turn;
  }

  private noteLook(config: RunnableConfig, threadId: string, start: Start, tuple: CheckpointTuple | undefined): void {
    if (!tuple && start.isNamed) return;
    const id = tuple?.checkpoint.id ?? "";
    const parents: unknown = tuple?.metadata?.parents;
    if (isObject(parents)) this.looks.set(parents, { threadId, id, start, step: tuple!.metadata!.step });
    const name = lookName(threadId, start.sight.namespace, id);
    const last = this.lastLooks.get(name);
    if (last?.start.isNamed && asksIfHead(config, start)) return;
    this.lastLooks.set(name, { start, unused: 1 + (last?.unused ?? 0) });
  }
}
