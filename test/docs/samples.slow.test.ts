import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { ROOT, run } from "../package/consumer.js";
import { blocksOf, makeApp, PAGES, textOf } from "./pages.js";

const FLAGS = "--noEmit --strict --skipLibCheck --target es2023 --module nodenext --moduleDetection force --types node";

/** A sample that returns is the body of a request's handler. */
function asModule(code: string): string {
  if (!/^(if .*)?return /m.test(code)) return code;
  const [imports] = /^(import [^;]*;\s*)*/.exec(code);
  return `${imports}async function handler() { ${code.slice(imports.length)} }`;
}

it("every TypeScript sample compiles against the package's declarations", async () => {
  const app = await makeApp();
  onTestFinished(() => rmSync(app, { recursive: true }));
  // No declaration file, which tsc would leave unchecked. Blank lines give an error its line number in the page.
  const files = { "prelude.ts": readFileSync(join(ROOT, "test/docs/prelude.ts"), "utf8") };
  for (const page of PAGES) {
    for (const { code, line } of blocksOf(textOf(page)).filter(({ language }) => /^(ts|typescript)$/.test(language))) {
      files[`${basename(page)}.${line}.ts`] = "\n".repeat(line - 1) + asModule(code);
    }
  }
  expect(Object.keys(files)).toContainEqual(expect.stringMatching(/^README/));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(app, name), text);
  expect(await run(app, join(ROOT, "node_modules/.bin/tsc"), ...FLAGS.split(" "), ...Object.keys(files))).toBe("");
}, 300_000);
