import type { Summary } from "../shapes.js";

export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export async function call<Reply = void>(method: string, path: string, body?: object): Promise<Reply> {
  const response = await fetch(path, { method, ...(body && { body: JSON.stringify(body) }) });
  const reply = await response.json().catch(() => undefined);
  if (!response.ok) throw new Refusal(reply?.message ?? "The server cannot be reached.", response.status);
  return reply;
}

export const pathOf = (threadId: string): string => `/threads/${encodeURIComponent(threadId)}`;

export async function listThreads(pages: number): Promise<{ threads: Summary[]; hasMore: boolean }> {
  const threads: Summary[] = [];
  let cursor: string | undefined;
  do {
    const query = cursor ? `?${new URLSearchParams({ cursor })}` : "";
    const page = await call<{ threads: Summary[]; cursor?: string }>("GET", `/threads${query}`);
    threads.push(...page.threads);
    cursor = page.cursor;
  } while (cursor && --pages > 0);
  return { threads, hasMore: Boolean(cursor) };
}

/** The adapter's errors have the status only in their text. */
export const isConflict = (error: unknown): boolean =>
  (error as Error).message.startsWith("Protocol request failed: 409");

/** The adapter puts the status before the server's own words, and `fetch` rejects with a TypeError. */
export function messageOf(error: unknown): string {
  if (error instanceof TypeError) return "The server cannot be reached.";
  return (error as Error).message.replace(/^Protocol request failed: .*? — /, "");
}

/** This stands in for a login. */
export function signIn(user: string): string {
  document.cookie = `user=${encodeURIComponent(user)}; path=/; max-age=31536000; samesite=strict`;
  return user;
}

export function currentUser(): string {
  const [, user] = /(?:^|; )user=([^;]+)/.exec(document.cookie) ?? [];
  return user ? decodeURIComponent(user) : signIn("guest");
}
