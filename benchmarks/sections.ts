/** In the order of docs/benchmarks.md. Each is the default export of the file of that name in sections/. */
export const SECTIONS = [
  "chat",
  "throughput",
  "service",
  "distance",
  "agents",
  "storage",
  "idle-threads",
  "long-chat",
  "shapes",
  "large-values",
  "many-tasks",
  "offloading",
  "retention",
  "history",
  "owners",
  "runs",
  "store",
  "store-searches",
  "process-memory",
  "import-time",
];

/** What runs when neither `--full` nor `--section` is given. */
export const QUICK_SECTIONS = ["chat", "throughput"];
