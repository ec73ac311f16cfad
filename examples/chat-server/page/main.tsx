import { type ReactNode, useEffect, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import type { Summary } from "../shapes.js";
import { call, currentUser, listThreads, pathOf, type Refusal } from "./api.js";
import { Conversation } from "./conversation.js";
import { IconButton } from "./icon.js";
import { linkTo, Sidebar } from "./sidebar.js";

const REFRESH_MS = 5000;

const idInAddress = (): string | null => new URLSearchParams(location.search).get("thread") || null;

/** The sidebar's rows and the open conversation's own, kept up with what other tabs do. */
function useSummaries(id: string | null) {
  const [pages, setPages] = useState(1);
  const [changes, setChanges] = useState(0);
  const [list, setList] = useState<{ threads: Summary[]; hasMore: boolean }>();
  const [open, setOpen] = useState<{ threadId: string; title?: string; isGone?: boolean }>();

  useEffect(() => {
    let isCurrent = true;
    // A request that fails is made up for by the next.
    function load(): void {
      if (document.hidden) return;
      listThreads(pages).then(
        (loaded) => isCurrent && setList(loaded),
        () => {},
      );
      if (id === null) return;
      call<Summary>("GET", pathOf(id)).then(
        (summary) => isCurrent && setOpen(summary),
        ({ status }: Refusal) => isCurrent && status === 404 && setOpen({ threadId: id, isGone: true }),
      );
    }
    load();
    const timer = setInterval(load, REFRESH_MS);
    document.addEventListener("visibilitychange", load);
    return () => {
      isCurrent = false;
      clearInterval(timer);
      document.removeEventListener("visibilitychange", load);
    };
  }, [id, pages, changes]);

  return {
    threads: list?.threads,
    open: open?.threadId === id ? open : undefined,
    refresh: () => setChanges((count) => count + 1),
    showMore: list?.hasMore ? () => setPages(pages + 1) : undefined,
  };
}

function App(): ReactNode {
  // `visit` keys the conversation, so that a new one keeps its component when it gets an id.
  const [{ id, visit }, setPlace] = useState({ id: idInAddress(), visit: 0 });
  const [isListOpen, setListOpen] = useState(false);
  const { threads, open, refresh, showMore } = useSummaries(id);
  const menu = useRef<HTMLButtonElement>(null);

  function show(next: string | null): void {
    setPlace((place) => (next !== null && next === place.id ? place : { id: next, visit: place.visit + 1 }));
    setListOpen(false);
    refresh();
  }

  function go(next: string | null): void {
    if (next !== id) history.pushState(null, "", linkTo(next));
    show(next);
  }

  function adopt(created: string): void {
    history.replaceState(null, "", linkTo(created));
    setPlace({ id: created, visit });
  }

  function closeList(): void {
    flushSync(() => setListOpen(false));
    menu.current!.focus();
  }

  useEffect(() => {
    const listener = (): void => show(idInAddress());
    addEventListener("popstate", listener);
    return () => removeEventListener("popstate", listener);
  }, []);

  useEffect(() => {
    document.title = open?.title ? `${open.title} – Delta Chat` : "Delta Chat";
  }, [open?.title]);

  useEffect(() => {
    if (!isListOpen) return undefined;
    document.querySelector<HTMLElement>("aside .new")!.focus();
    // On a wide screen the list is no drawer, and must not keep the conversation inert.
    const wide = matchMedia("(width > 46rem)");
    wide.addEventListener("change", closeList);
    return () => wide.removeEventListener("change", closeList);
  }, [isListOpen]);

  return (
    <div
      className="app"
      data-list-open={isListOpen}
      onKeyDown={({ key }) => isListOpen && key === "Escape" && closeList()}
    >
      <Sidebar threads={threads} current={id} onOpen={go} onChange={refresh} onMore={showMore} onClose={closeList} />
      <div className="shade" onClick={closeList} />
      <main inert={isListOpen}>
        <header>
          <IconButton
            ref={menu}
            icon="menu"
            label="Conversations"
            className="narrow"
            aria-expanded={isListOpen}
            onClick={() => setListOpen(true)}
          />
          <h1 dir="auto">{id === null ? "New conversation" : open?.title}</h1>
        </header>
        {open?.isGone ? (
          <div className="welcome">
            <h2>There is no such conversation</h2>
            <p>It was deleted, or it is another user’s.</p>
          </div>
        ) : (
          <Conversation key={visit} id={id} onCreated={adopt} onChange={refresh} />
        )}
      </main>
    </div>
  );
}

// The first request needs the cookie.
currentUser();
createRoot(document.querySelector("#root")!).render(<App />);
