import { defineConfig } from "vitest/config";

// Tests that start other processes, Clusters or databases, wait out real time, try a great many cases, or need a
// process to themselves. Any test can say so by its name.
const SLOW = [
  "test/{faults,package,cli,migrate,redis,opentelemetry}/**/*.test.ts",
  "test/worker/{processes,topologies,outages,command,queue,jobs,schedule}.test.ts",
  "test/log/{growth,lost-keys,long-chains,traffic}.test.ts",
  "test/channels/{postgres,types,redis}.test.ts",
  "test/{history/follow,legacy/converting,owners/erasure,maintenance/prune}.test.ts",
  "test/{lock/lock,maintenance/compaction,history/rewrite-keys}.test.ts",
  "test/transfer/exact-copies.test.ts",
  "test/support/servers/redis-server.test.ts",
  "test/**/*.slow.test.ts",
];

// A test of the built package or its command calls `await freshBuild()` (test/support/fresh-build.ts), which is safe in
// parallel. No test reads or writes dist/, which may be stale, and tests that need no build never wait for one.
export default defineConfig({
  test: {
    projects: [
      // Quick tests share their processes, since importing LangChain anew for each file would be a third of the time. So a
      // test must put back any global that it changes.
      { extends: true, test: { name: "quick", include: ["test/**/*.test.ts"], exclude: SLOW, isolate: false } },
      { extends: true, test: { name: "slow", include: SLOW } },
    ],
    maxWorkers: "100%", // Tests spend much of their time waiting for servers.
    globals: true, // LangGraph's validation suite needs them.
    globalSetup: "test/support/embed-lua.ts",
    // Timeouts only catch hangs. Tests share their cores with real servers, and a hook may have to install one.
    testTimeout: 120_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 30_000 } },
  },
});
