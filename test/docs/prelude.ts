// The names that the docs' samples use without declaring them. A sample's own declaration hides the one here.
import type { PostgresSaver as Postgres } from "@langchain/langgraph-checkpoint-postgres";
import type { EmbeddingsInterface } from "@langchain/core/embeddings";
import type * as LangGraph from "@langchain/langgraph";
import type { ReactAgent } from "langchain";
import type * as Package from "langgraph-redis-delta";
import type { Runs } from "langgraph-redis-delta/runs";
import type { RedisStore } from "langgraph-redis-delta/store";

declare global {
  const RedisDeltaSaver: typeof Package.RedisDeltaSaver;
  const migrate: typeof Package.migrate;
  const Annotation: typeof LangGraph.Annotation, StateGraph: typeof LangGraph.StateGraph, START: typeof LangGraph.START;
  const PostgresSaver: typeof Postgres;

  const builder: LangGraph.StateGraph<typeof LangGraph.MessagesAnnotation.spec>;
  const graph: ReturnType<typeof builder.compile>, chat: typeof graph, agent: ReactAgent;
  const input: { messages: { role: "user"; content: string }[] };
  const config: { configurable: { thread_id: string } };
  const branch: { configurable: { thread_id: string; checkpoint_id: string } };
  const saver: Package.RedisDeltaSaver, checkpointer: Package.RedisDeltaSaver;
  const old: LangGraph.BaseCheckpointSaver, from: typeof old, to: typeof old;
  const store: RedisStore, oldStore: LangGraph.BaseStore, embeddings: EmbeddingsInterface;
  const runs: Runs;

  const url: string, redisUrl: string, postgresUrl: string, ca: string, secret: string;
  const id: string, threadId: string, thread_id: string, runId: string, owner: string;
  const after: string | undefined, signal: AbortSignal, session: { userId: string };

  function encrypt(bytes: Uint8Array): Uint8Array;
  function decrypt(bytes: Uint8Array): Uint8Array;
  function currentToken(): Promise<string>;
  function notFound(): Response;
  function send(...values: unknown[]): void;
  function publish(...values: unknown[]): Promise<void>;
  const blobs: {
    write(name: string, bytes: Uint8Array, signal: AbortSignal): Promise<void>;
    read(name: string, signal: AbortSignal): Promise<Uint8Array | undefined>;
    remove(name: string, signal: AbortSignal): Promise<void>;
    names(prefix: string): AsyncIterable<string>;
  };
}
