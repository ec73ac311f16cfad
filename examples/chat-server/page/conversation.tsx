import {
  type MouseEvent,
  type ReactNode,
  type SyntheticEvent,
  useEffect,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import { RUN_FAILED } from "../shapes.js";
import { IconButton } from "./icon.js";
import { Messages } from "./messages.js";
import { TextBox } from "./text-box.js";
import { useConversation } from "./use-conversation.js";

interface Props {
  id: string | null;
  onCreated: (id: string) => void;
  onChange: () => void;
}

const SUGGESTIONS = [
  ["Explain how this works", "Refresh while it answers"],
  ["Refund order 1042", "A tool that asks first"],
  ["Remember that I like tea", "Kept across conversations"],
  ["Recall what you know", "Reads those memories"],
];

/** The view follows the answer until the user scrolls further up than this. */
const FOLLOW_PX = 60;

export function Conversation({ id, onCreated, onChange }: Props): ReactNode {
  const chat = useConversation(id, onCreated);
  const [draft, setDraft] = useState("");
  const box = useRef<HTMLTextAreaElement>(null);
  const scroller = useRef<HTMLDivElement>(null);
  const isFollowing = useRef(true);
  const focusBox = (): void => box.current!.focus();

  useEffect(onChange, [chat.status, chat.isDisconnected]);
  useLayoutEffect(() => {
    if (isFollowing.current) scroller.current!.scrollTop = scroller.current!.scrollHeight;
  });

  function noteScroll(): void {
    const { scrollHeight, scrollTop, clientHeight } = scroller.current!;
    isFollowing.current = scrollHeight - scrollTop - clientHeight < FOLLOW_PX;
  }

  async function send(text: string, replaces?: string): Promise<boolean> {
    isFollowing.current = true;
    focusBox();
    const isAccepted = await chat.send(text, replaces);
    if (!isAccepted) setDraft((typed) => (typed ? `${text}\n${typed}` : text));
    return isAccepted;
  }

  const isWaiting = chat.approvals.length > 0;
  const canSend = draft.trim() !== "" && !chat.isBusy && !chat.isLoading && !isWaiting;
  function submit(event: SyntheticEvent): void {
    event.preventDefault();
    if (!canSend) return;
    setDraft("");
    void send(draft.trim());
  }

  function stop(): void {
    chat.stop?.();
    focusBox();
  }

  // The second half of a double click on Send lands on Stop.
  const stopUnlessDouble = ({ detail }: MouseEvent): void => (detail > 1 ? undefined : stop());

  const lastAsked = chat.messages.findLast(({ type }) => type === "human");
  return (
    <>
      <div className="scroller" ref={scroller} onScroll={noteScroll}>
        {id === null && chat.messages.length === 0 ? (
          <div className="welcome">
            <h2>How can I help?</h2>
            <div>
              {SUGGESTIONS.map(([text, hint]) => (
                <button key={text} onClick={() => void send(text)}>
                  {text} <small>{hint}</small>
                </button>
              ))}
            </div>
          </div>
        ) : (
          <div role="log" aria-label="Messages" aria-busy={chat.isBusy || chat.isLoading}>
            <Messages chat={{ ...chat, send }} onDone={focusBox} />
            {chat.isBusy && <div className="pulse" />}
            {!chat.isBusy && chat.status === "cancelled" && <p className="note">You stopped this answer.</p>}
            {!chat.isBusy && chat.status === "failed" && (
              <p role="alert">
                {RUN_FAILED}
                {lastAsked && <button onClick={() => void send(lastAsked.text, lastAsked.id)}>Try again</button>}
              </p>
            )}
          </div>
        )}
      </div>
      <footer>
        {chat.problem && <p role="alert">{chat.problem}</p>}
        {chat.isDisconnected && (
          <p role="alert">
            The connection was lost. <button onClick={chat.reconnect}>Reconnect</button>
          </p>
        )}
        <form className="composer" onSubmit={submit} onKeyDown={({ key }) => key === "Escape" && stop()}>
          <TextBox
            ref={box}
            aria-label="Message"
            placeholder={isWaiting ? "Approve or decline to go on" : "Write a message"}
            value={draft}
            onChange={({ target }) => setDraft(target.value)}
          />
          {chat.isBusy ? (
            <IconButton
              key="stop"
              icon="stop"
              label="Stop"
              className="primary"
              disabled={!chat.stop}
              onClick={stopUnlessDouble}
            />
          ) : (
            <IconButton key="send" icon="send" label="Send" className="primary" disabled={!canSend} type="submit" />
          )}
        </form>
        <small>Enter sends. Shift+Enter starts a line. Esc stops an answer.</small>
      </footer>
    </>
  );
}
