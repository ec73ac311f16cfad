export type { RunPage } from "./find.js";
export type {
  CancelOptions,
  FindOptions,
  GetOptions,
  JoinOptions,
  RunnableGraph,
  RunsOptions,
  RunWorkerOptions,
  StartOptions,
  WaitOptions,
} from "./options.js";
export type { Run, RunEvent, RunFailure, RunStatus } from "./run.js";
export { createRunWorker, type RunWorker } from "./run-worker.js";
export { createRuns, type Runs } from "./runs.js";
