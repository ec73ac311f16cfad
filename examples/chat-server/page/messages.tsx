import type { AIMessage, BaseMessage, ToolCall, ToolMessage } from "@langchain/core/messages";
import { Fragment, type ReactNode, type SyntheticEvent, useState } from "react";
import { Icon, IconButton } from "./icon.js";
import { TextBox } from "./text-box.js";
import type { Chat } from "./use-conversation.js";

interface Props {
  chat: Chat;
  /** Called when the control that had the focus goes away. */
  onDone: () => void;
}

type State = "Running" | "Waiting" | "Stopped" | "Failed" | "Done";

function UserMessage({ message, chat, onDone }: Props & { message: BaseMessage }): ReactNode {
  const [draft, setDraft] = useState<string>();
  if (draft === undefined) {
    return (
      <article className="user" aria-label="You">
        <IconButton icon="edit" label="Edit" disabled={chat.isBusy} onClick={() => setDraft(message.text)} />
        <p dir="auto">{message.text}</p>
      </article>
    );
  }

  const text = draft.trim();
  const canSend = text !== "" && !chat.isBusy;
  function close(): void {
    setDraft(undefined);
    onDone();
  }
  function submit(event: SyntheticEvent): void {
    event.preventDefault();
    if (!canSend) return;
    close();
    void chat.send(text, message.id);
  }
  return (
    <form className="editor" onSubmit={submit} onKeyDown={({ key }) => key === "Escape" && close()}>
      <TextBox
        aria-label="Edited message"
        value={draft}
        onChange={({ target }) => setDraft(target.value)}
        onFocus={({ target }) => target.setSelectionRange(draft.length, draft.length)}
      />
      <div className="buttons">
        <small>This replaces all that follows.</small>
        <button type="button" onClick={close}>
          Cancel
        </button>
        <button className="primary" disabled={!canSend}>
          Save
        </button>
      </div>
    </form>
  );
}

function ToolUse({ call, state, chat, onDone }: Props & { call: ToolCall; state: State }): ReactNode {
  const approval = state === "Waiting" ? chat.approvals.find(({ value }) => value?.callId === call.id) : undefined;
  const answer = (approved: boolean) => () => {
    chat.answer(approval!.id, approved);
    onDone();
  };
  return (
    <section className={approval ? "tool waiting" : "tool"} aria-label={`Tool: ${call.name}`}>
      <header>
        <Icon name="tool" />
        <code>{call.name}</code>
        <span>{Object.values(call.args).join(", ")}</span>
        <small>{approval ? "Needs your approval" : state}</small>
      </header>
      {approval && (
        <div className="buttons">
          <p>{approval.value!.question}</p>
          <button onClick={answer(false)}>Decline</button>
          <button className="primary" onClick={answer(true)}>
            Approve
          </button>
        </div>
      )}
    </section>
  );
}

export function Messages(props: Props): ReactNode {
  const { messages, isBusy, status } = props.chat;
  const results = messages.filter(({ type }) => type === "tool") as ToolMessage[];
  const outcomes = new Map<string, State>(
    results.map((result) => [result.tool_call_id, result.status === "error" ? "Failed" : "Done"]),
  );
  const turn = messages.findLastIndex(({ type }) => type === "human");
  const ofThisTurn: State = isBusy ? "Running" : status === "interrupted" ? "Waiting" : "Stopped";

  return messages.map((message, index) => {
    if (message.type === "human") return <UserMessage key={message.id} message={message} {...props} />;
    if (message.type !== "ai") return null;
    const unanswered = index > turn ? ofThisTurn : "Stopped";
    return (
      <Fragment key={message.id}>
        {message.text !== "" && (
          <article className="assistant" aria-label="Assistant">
            <p dir="auto">{message.text}</p>
          </article>
        )}
        {(message as AIMessage).tool_calls?.map((call) => (
          <ToolUse key={call.id} call={call} state={outcomes.get(call.id!) ?? unanswered} {...props} />
        ))}
      </Fragment>
    );
  });
}
