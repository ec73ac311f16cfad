import { expect } from "vitest";
import { textOf } from "../../support/seeded-random.js";

const textsByLabel = new Map<string, string>();
const said = (label: string) => textsByLabel.get(label) ?? textsByLabel.set(label, textOf(label, 200)).get(label);

/** The labels of the messages in a state of `graphOn`, once its three channels are seen to agree with them. */
function labelsOf({ messages = [], diff = [], delta = [] }: any): string[] {
  const labels = messages.map(({ id }) => id);
  const texts = labels.map(said);
  // LangGraph replays all of an ancestor's pending writes into a DeltaChannel, also those of a turn that went no further.
  const own = delta.filter((text) => texts.includes(text));
  expect({ messages: messages.map(({ content }) => content), diff, delta: own }).toEqual({
    messages: texts,
    diff: texts,
    delta: texts,
  });
  return labels;
}

/** What callers have been told about one thread, and so what it must hold. A turn that failed may be there or not. */
export class Oracle {
  /** Each turn that was begun, with those that had been acknowledged by then. */
  readonly begun = new Map<string, string[]>();
  readonly acknowledged: string[] = [];
  fate: "kept" | "being erased" | "erased" = "kept";

  constructor(
    readonly id: string,
    readonly owner: string,
  ) {}

  begin(): string {
    const label = `${this.id} turn ${this.begun.size}`;
    this.begun.set(label, [...this.acknowledged]);
    return label;
  }

  /** Expects a state to hold only this thread's turns, each once, and each after all that were acknowledged before it. */
  expectPossible(values): string[] {
    const labels = labelsOf(values);
    const turns = labels.filter((label) => !label.startsWith("re "));
    expect(turns.filter((label) => !this.begun.has(label))).toEqual([]);
    expect(labels).toEqual([...new Set(labels)]);
    const places = new Map(turns.map((label, at) => [label, at]));
    const overtaking = turns.filter((label, at) => this.begun.get(label).some((other) => !(places.get(other) < at)));
    expect(overtaking, "turns that lack one that was acknowledged before they began").toEqual([]);
    return labels;
  }

  /** As `expectPossible`, for a head that was read after `owed` had been acknowledged. */
  expectHead(values, owed = this.acknowledged): void {
    const labels = this.expectPossible(values);
    const lost = owed.filter((label) => labels[labels.indexOf(label) + 1] !== `re ${label}`);
    expect(lost, "acknowledged turns that are not in the head").toEqual([]);
  }

  /** The turns of which `text` has a trace. */
  tracesIn(text: string): string[] {
    const hasTrace = (label: string) => text.includes(label) || text.includes(said(label).slice(80, 120));
    return [...this.begun.keys()].filter((label) => hasTrace(label) || hasTrace(`re ${label}`));
  }
}
