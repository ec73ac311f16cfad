/** What a terminal would obey or a reader could not see: controls, bidi marks, line separators, lone surrogates. */
const UNSAFE = /[\p{Cc}\p{Cs}\p{Bidi_Control}\u2028\u2029\u200b\ufeff]/gu;
const SHORT: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/**
 * Users' text, fit for one line of a terminal or a log. The escapes are JSON's, so JSON on one line keeps its meaning.
 * `JSON.stringify` and `util.inspect` let bidi marks through, and an ASCII-only escaper makes most languages unreadable.
 */
export function escape(text: string): string {
  return text.replace(UNSAFE, (char) => SHORT[char] ?? `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
