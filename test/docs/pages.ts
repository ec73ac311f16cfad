import { mkdirSync, mkdtempSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT } from "../package/consumer.js";
import { freshBuild } from "../support/fresh-build.js";

export const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)].filter((page) =>
  page.endsWith(".md"),
);

export const textOf = (page: string) => readFileSync(join(ROOT, page), "utf8").replaceAll("\r\n", "\n");

/** The fenced blocks of a text, each with the number of its first line. */
export const blocksOf = (text: string) =>
  [...text.matchAll(/^ *```(\w*)\n([^]*?)^ *```/gm)].map(({ 1: language, 2: code, index }) => ({
    language,
    code,
    line: text.slice(0, index).split("\n").length + 1,
  }));

/** A directory in which the package, as built from today's sources, and the libraries that the docs name can be imported. */
export async function makeApp(): Promise<string> {
  const app = mkdtempSync(join(tmpdir(), "redis-delta-docs-"));
  mkdirSync(join(app, "node_modules"));
  writeFileSync(join(app, "package.json"), '{ "type": "module" }');
  symlinkSync((await freshBuild()).root, join(app, "node_modules/langgraph-redis-delta"));
  for (const name of ["@langchain", "@types", "langchain", "ioredis", "redis", "zod"]) {
    symlinkSync(join(ROOT, "node_modules", name), join(app, "node_modules", name));
  }
  return app;
}
