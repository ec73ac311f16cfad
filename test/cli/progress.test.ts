import { expect, it, onTestFinished, vi } from "vitest";
import { progress } from "../../src/cli/progress.js";

it("logs long work once in each interval, and short work not at all", async () => {
  const { isTTY } = process.stderr;
  const written = [];
  const write = vi.spyOn(process.stderr, "write").mockImplementation((text) => written.push(text) > 0);
  process.stderr.isTTY = false;
  vi.useFakeTimers();
  onTestFinished(() => {
    vi.useRealTimers();
    write.mockRestore();
    process.stderr.isTTY = isTTY;
  });

  await progress.during("Listing", async () => progress.update(8));
  await progress.during("Migrating", async () => {
    for (const checkpoints of [40, 90]) {
      progress.update(2, 8, `${checkpoints} checkpoints`);
      vi.advanceTimersByTime(10_000);
    }
  });
  vi.advanceTimersByTime(10_000);
  expect(written).toEqual(["Migrating 2 of 8 threads, 40 checkpoints\n", "Migrating 2 of 8 threads, 90 checkpoints\n"]);
});
