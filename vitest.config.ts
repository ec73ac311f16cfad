import { defineConfig } from "vitest/config";

// `npm test` runs everything but test/faults, which `npm run test:faults` runs.
export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globals: true, // LangGraph's validation suite needs them.
    globalSetup: "test/support/embed-lua.ts",
    // Timeouts only catch hangs. Tests share their cores with real servers, and a hook may have to install one.
    testTimeout: 120_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 30_000 } },
  },
});
