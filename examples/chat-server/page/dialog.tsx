import { type ReactNode, useEffect, useRef, useState } from "react";
import { messageOf } from "./api.js";

/** A question for the user. With a `field` it asks for text, and without one it confirms a deletion. */
export interface Question {
  heading: string;
  detail?: string;
  field?: { label: string; value: string; maxLength: number };
  action: string;
  act(text: string): Promise<void> | void;
}

export function Dialog({ question, onClose }: { question: Question; onClose: () => void }): ReactNode {
  const { heading, detail, field, action } = question;
  const dialog = useRef<HTMLDialogElement>(null);
  const [text, setText] = useState(field?.value ?? "");
  const [problem, setProblem] = useState<string>();
  useEffect(() => dialog.current!.showModal(), []);

  async function submit(): Promise<void> {
    try {
      await question.act(text.trim());
      dialog.current?.close();
    } catch (error) {
      setProblem(messageOf(error));
    }
  }

  return (
    <dialog ref={dialog} onClose={onClose} onKeyDown={(event) => event.stopPropagation()} aria-label={heading}>
      <form action={submit}>
        <h2>{heading}</h2>
        {detail && <p>{detail}</p>}
        {field && (
          <input
            aria-label={field.label}
            value={text}
            maxLength={field.maxLength}
            onChange={(event) => setText(event.target.value)}
            onFocus={(event) => event.target.select()}
          />
        )}
        {problem && <p role="alert">{problem}</p>}
        <div className="buttons">
          <button type="button" onClick={() => dialog.current!.close()}>
            Cancel
          </button>
          <button className={field ? "primary" : "danger"} disabled={field && text.trim() === ""}>
            {action}
          </button>
        </div>
      </form>
    </dialog>
  );
}
