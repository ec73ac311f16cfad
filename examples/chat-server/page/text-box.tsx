import type { ComponentProps, KeyboardEvent, ReactNode } from "react";
import { MAX_TEXT_LENGTH } from "../shapes.js";

/** Enter submits, unless it ends a word in an input method. Shift+Enter starts a line. */
function submitOnEnter(event: KeyboardEvent<HTMLTextAreaElement>): void {
  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
  event.preventDefault();
  event.currentTarget.form!.requestSubmit();
}

export function TextBox(props: ComponentProps<"textarea">): ReactNode {
  return <textarea rows={1} dir="auto" maxLength={MAX_TEXT_LENGTH} onKeyDown={submitOnEnter} autoFocus {...props} />;
}
