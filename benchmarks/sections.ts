/** The sections of each page in docs/, in order. Each is the default export of the file of that name in sections/. */
export const PAGES = {
  "benchmarks.md": ["chat", "throughput", "service", "distance", "agents", "storage", "idle-threads", "long-chat"],
  "feature-costs.md": [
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
  ],
};

export const SECTIONS = Object.values(PAGES).flat();

/** What runs when neither `--full` nor `--section` is given. */
export const QUICK_SECTIONS = ["chat", "throughput"];
