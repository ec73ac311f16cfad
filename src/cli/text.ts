/** What a terminal would obey or a reader could not see: controls, bidi marks, line separators, lone surrogates. */
const UNSAFE = /[\p{Cc}\p{Cs}\p{Bidi_Control}\u2028\u2029\u200b\ufeff]/gu;
const SHORT: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

const escapeChar = (char: string): string => SHORT[char] ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Users' text, fit for one line of a terminal. The escapes are JSON's, so JSON on one line keeps its meaning. */
export function escape(text: string): string {
  return text.replace(UNSAFE, escapeChar);
}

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
