import { type MouseEvent, type ReactNode, useState } from "react";
import { isUnderWay, MAX_TITLE_LENGTH, MAX_USER_LENGTH, type Summary } from "../shapes.js";
import { call, currentUser, pathOf, signIn } from "./api.js";
import { Dialog, type Question } from "./dialog.js";
import { Icon, IconButton } from "./icon.js";

interface Props {
  threads: Summary[] | undefined;
  current: string | null;
  onOpen: (id: string | null) => void;
  onChange: () => void;
  onMore: (() => void) | undefined;
  onClose: () => void;
}

export const linkTo = (id: string | null): string => (id ? `/?${new URLSearchParams({ thread: id })}` : "/");

export function Sidebar({ threads, current, onOpen, onChange, onMore, onClose }: Props): ReactNode {
  const [question, setQuestion] = useState<Question>();
  const user = currentUser();

  const follow = (id: string | null) => (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    onOpen(id);
  };

  const rename = ({ threadId, title }: Summary): Question => ({
    heading: "Rename the conversation",
    field: { label: "Title", value: title, maxLength: MAX_TITLE_LENGTH },
    action: "Rename",
    act: (text) => call("PATCH", pathOf(threadId), { title: text }).then(onChange),
  });

  const remove = ({ threadId, title }: Summary): Question => ({
    heading: "Delete the conversation?",
    detail: `“${title}” will be gone for good.`,
    action: "Delete",
    act: () => call("DELETE", pathOf(threadId)).then(() => (threadId === current ? onOpen(null) : onChange())),
  });

  const switchUser: Question = {
    heading: "Switch user",
    detail: "Each user has their own conversations and memories. This example asks for no password.",
    field: { label: "Name", value: user, maxLength: MAX_USER_LENGTH },
    action: "Switch",
    act(name) {
      signIn(name);
      location.assign("/");
    },
  };

  const erase: Question = {
    heading: "Erase your data?",
    detail: "All your conversations, and all that the assistant remembers about you, will be gone for good.",
    action: "Erase",
    act: () => call("DELETE", "/me").then(() => onOpen(null)),
  };

  return (
    <aside>
      <header>
        <img src="/icon.svg" alt="" />
        <strong>Delta Chat</strong>
        <IconButton icon="close" label="Close the list" className="narrow" onClick={onClose} />
      </header>
      <a className="new" href="/" onClick={follow(null)}>
        <Icon name="add" /> New conversation
      </a>
      <nav aria-label="Conversations">
        {threads?.length === 0 && <p>No conversations yet.</p>}
        <ul>
          {threads?.map((thread) => (
            <li key={thread.threadId}>
              <a
                href={linkTo(thread.threadId)}
                aria-current={thread.threadId === current ? "page" : undefined}
                onClick={follow(thread.threadId)}
              >
                <span dir="auto">{thread.title}</span>
                {thread.status === "interrupted" && <small className="waiting">Approval</small>}
                {isUnderWay(thread.status) && <small>Answering</small>}
              </a>
              <IconButton icon="edit" label={`Rename ${thread.title}`} onClick={() => setQuestion(rename(thread))} />
              <IconButton icon="remove" label={`Delete ${thread.title}`} onClick={() => setQuestion(remove(thread))} />
            </li>
          ))}
        </ul>
        {onMore && <button onClick={onMore}>Show older</button>}
      </nav>
      <footer>
        <b aria-hidden="true">{Array.from(user)[0].toUpperCase()}</b>
        <span>{user}</span>
        <IconButton icon="swap" label="Switch user" onClick={() => setQuestion(switchUser)} />
        <IconButton icon="remove" label="Erase your data" onClick={() => setQuestion(erase)} />
      </footer>
      {question && <Dialog question={question} onClose={() => setQuestion(undefined)} />}
    </aside>
  );
}
