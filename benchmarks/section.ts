// What a file in sections/ is written against. sections/many-tasks.ts is a short example.
import type { Subject } from "./measure/subject.js";
import type { SaverName } from "./savers/contenders.js";

/** A function that the section's file exports. It takes and returns JSON, since it runs in a process of its own. */
export type Job<Input, Output> = (job: Subject & Input) => Promise<Output>;

/** What a section passes to a job. The runner adds the rest. */
export type Given<Input> = NoInfer<Omit<Input, keyof Subject>>;

export interface Bench {
  /** False in a quick run, which may leave out some rows. */
  readonly full: boolean;
  /** A count or a length, multiplied by `--scale`, and 2 at least. */
  size(atFullScale: number): number;
  /** How long to repeat a measurement for. It is shorter in a quick run and at a small scale. */
  budgetMs(seconds: number): number;
  /**
   * Runs a job on plain Node against the built package, with a new server for `saver`. It resolves to undefined when
   * `--saver` leaves the saver out, when this machine cannot have its server, or when the job fails.
   */
  run<Input, Output>(job: Job<Input, Output>, saver: SaverName, input: Given<Input>): Promise<Output | undefined>;
  /** The same for several savers, of which one runs at a time: a job lets the next go on by calling `giveWay()`. */
  inTurns<Input, Output>(
    job: Job<Input, Output>,
    savers: SaverName[],
    inputFor: (saver: SaverName) => Given<Input>,
  ): Promise<{ saver: SaverName; result: Output }[]>;
  /** As `inTurns`. A full run repeats it for all but the peers, and each number is the median of the runs. */
  inRuns: Bench["inTurns"];
}

export interface Section<Data> {
  title: string;
  /** One to three sentences for the page, on what is run and how it is measured. */
  method: string;
  /** The result is saved as JSON, and everything below is worked out from it. Times are in milliseconds. */
  measure(bench: Bench): Promise<Data>;
  tables(data: Data): Table[];
  /** A table for the README. */
  headline?(data: Data): Table;
  /** Vega-Lite charts, by the name of their file. */
  charts?(data: Data): Record<string, Chart>;
}

export interface Chart {
  description: string;
  [property: string]: unknown;
}

export interface Table {
  title: string;
  head: string[];
  rows: string[][];
}

/** `columns` maps each heading to its cell. A section's only table needs no title. */
export function table<Row>(title: string, rows: Row[], columns: Record<string, (row: Row) => string>): Table {
  return {
    title,
    head: Object.keys(columns),
    rows: rows.map((row) => Object.values(columns).map((cell) => cell(row))),
  };
}

/** NaN when either side was not measured. */
export function ratio(a = NaN, b = NaN): number {
  return a / b;
}
