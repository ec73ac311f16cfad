import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { useItems } from "./use-items.js";

const items = useItems();

it("refuses 40 MB of bytes and stores 30 MB, with an index and a heap of 256 MB", async () => {
  const program = fileURLToPath(new URL("small-heap-process.ts", import.meta.url));
  const args = ["--max-old-space-size=256", "--import", "tsx", program, items.redis.url, items.prefix];
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 100_000 });
  expect(JSON.parse(stdout)).toEqual(["LIMIT_EXCEEDED", "LIMIT_EXCEEDED", "stored", "stored"]);
});
