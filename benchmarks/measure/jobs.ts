// The program that a JobProcess runs. A job that throws ends it, with the error on standard error.
import { measureLatency } from "./latency.js";
import { measureProcessMemory } from "./process-memory.js";
import { measureProcesses, serveTurn } from "./processes.js";
import { measureStorage } from "./storage.js";
import { measureThroughput } from "./throughput.js";
import { measureWithWorker } from "./with-worker.js";

const JOBS = {
  latency: measureLatency,
  storage: measureStorage,
  throughput: measureThroughput,
  processes: measureProcesses,
  turn: serveTurn,
  worker: measureWithWorker,
  "process-memory": measureProcessMemory,
};
export type Jobs = typeof JOBS;

process.on("message", (message: "go on" | { id: number; name: keyof Jobs; job: never }) => {
  if (message === "go on") return;
  const { id, name, job } = message;
  void JOBS[name](job).then((result) => process.send!({ id, result }));
});
process.on("disconnect", () => process.exit());
