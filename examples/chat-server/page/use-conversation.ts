import { type BaseMessage, HumanMessage } from "@langchain/core/messages";
import { HttpAgentServerAdapter, useStream } from "@langchain/react";
import { useMemo, useRef, useState, useSyncExternalStore } from "react";
import { type Approval, isUnderWay, type LatestRun, RUN_FAILED } from "../shapes.js";
import { call, isConflict, messageOf, pathOf } from "./api.js";

interface Values {
  messages: BaseMessage[];
  /** Absent until the state has loaded, and null for a thread that has had no run. */
  run?: LatestRun | null;
}

export type Chat = ReturnType<typeof useConversation>;

/** `run.status` shows such an error, also after a refresh. It can come before the reply to the run's own command. */
const isFailedRun = (error: unknown): boolean => (error as Error).message === RUN_FAILED;

function onVisibilityChange(listener: () => void): () => void {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}

/** A conversation as it is on the server, and what the user can do with it. `id` is null until its first message. */
export function useConversation(id: string | null, onCreated: (id: string) => void) {
  const [connections, setConnections] = useState(0);
  const [problem, setProblem] = useState<string>();
  const [isStopping, setStopping] = useState(false);
  /** What was asked for last, and which run was the latest then. */
  const [request, setRequest] = useState<{ after: string | undefined; replaces?: string }>();
  const sending = useRef<{ threadId?: string; settle?: (isAccepted: boolean) => void }>({}).current;

  // A browser allows six HTTP/1.1 connections to a host and a tab holds two, so a hidden tab gives its own up.
  const isConnected = useSyncExternalStore(onVisibilityChange, () => !document.hidden || sending.settle !== undefined);
  // A new conversation stays on the connection that made it, so `id` is no dependency.
  const connection = useMemo(() => {
    const threadId = isConnected ? id : null;
    return { threadId, transport: new HttpAgentServerAdapter({ apiUrl: location.origin, threadId: threadId ?? "" }) };
  }, [isConnected, connections]);
  const stream = useStream<Values, Approval>({
    ...connection,
    onThreadId: (threadId) => (sending.threadId = threadId),
    onCreated: () => sending.settle?.(true),
  });

  // What an earlier connection showed stays until the new one has loaded.
  const shown = useRef(stream);
  if (stream.values.run !== undefined || shown.current.values.run === undefined) shown.current = stream;
  const { messages, interrupts, values } = shown.current;
  const { run } = values;

  const isAsking = request !== undefined && request.after === run?.runId;
  const isBusy = isAsking || isStopping || isUnderWay(run?.status);
  const replaced = isBusy ? messages.findIndex((message) => message.id === request?.replaces) : -1;

  function reconnect(): void {
    setProblem(undefined);
    setRequest(undefined);
    setConnections((count) => count + 1);
  }

  function refused(error: unknown): void {
    reconnect();
    setProblem(messageOf(error));
  }

  function ask(replaces?: string): void {
    setProblem(undefined);
    setRequest({ after: run?.runId, replaces });
  }

  /** Resolves to whether the server took the message. */
  async function send(content: string, replaces?: string): Promise<boolean> {
    ask(replaces);
    const isAccepted = await new Promise<boolean>((resolve) => {
      sending.settle = resolve;
      const onError = (error: unknown): void => {
        if (sending.settle !== resolve || isFailedRun(error)) return;
        refused(error);
        resolve(false);
      };
      void stream.submit({ messages: [new HumanMessage(content)] }, { metadata: { replaces }, onError });
    });
    sending.settle = undefined;
    if (isAccepted && id === null) onCreated(sending.threadId!);
    return isAccepted;
  }

  function answer(interruptId: string | undefined, approved: boolean): void {
    ask();
    // After a conflict, another click or tab has answered, and a new connection shows how.
    stream.respond({ approved }, { interruptId }).catch((error) => (isConflict(error) ? reconnect() : refused(error)));
  }

  // `stream.stop()` knows only a run that this very connection submitted.
  function stop(): void {
    setStopping(true);
    void call("POST", `${pathOf(id!)}/runs/${encodeURIComponent(run!.runId)}/cancel`)
      .catch((error: unknown) => setProblem(messageOf(error)))
      .finally(() => setStopping(false));
  }

  const isDisconnected = stream.error !== undefined && !isFailedRun(stream.error);
  return {
    messages: replaced < 0 ? messages : [...messages.slice(0, replaced), messages.at(-1)!],
    approvals: run?.status === "interrupted" && !isBusy ? interrupts : [],
    status: run?.status,
    isLoading: id !== null && run === undefined && !isAsking,
    isBusy,
    problem,
    isDisconnected,
    send,
    answer,
    reconnect,
    stop: id !== null && isUnderWay(run?.status) && !isStopping ? stop : undefined,
  };
}
