import { escape } from "../escape.js";

/** As `escape`, for text whose line breaks are ours. */
export function escapeLines(text: string): string {
  return text.split("\n").map(escape).join("\n");
}

/**
 * Hides the credentials of any URL. One that is malformed may have anything in its password, hence the last `@`; one that
 * `quote` has shortened may have lost its `@`. The pattern `[user:password@]` in advice is no URL.
 */
export function withoutPasswords(text: string): string {
  return text
    .replace(/:\/\/(?!\[user:)(?=[^/\s]*[:@]).*@/g, "://***@")
    .replace(/:\/\/[^/\s@]*:[^@\s]*…/g, "://***…")
    .replace(/(password=)[^\s&"]+/gi, "$1***");
}
