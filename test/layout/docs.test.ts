import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const inDocs = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"));
const PAGES = ["README.md", ...inDocs.map((name) => `docs/${name}`)];

const proseOf = (page: string) => readFileSync(join(ROOT, page), "utf8").replace(/^```[^]*?^```/gm, "");
const captured = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, found]) => found);

/** As GitHub makes them from headings. */
function anchorsOf(page: string): string[] {
  const headings = captured(proseOf(page), /^#+ (.*)/gm).map((heading) => heading.toLowerCase());
  return headings.map((heading) => heading.replace(/[^\w -]/g, "").replaceAll(" ", "-"));
}

it("has no link to a page or a heading that is not there", () => {
  const links = PAGES.flatMap((page) => captured(proseOf(page), /\]\((?!\w+:)([^)]+)\)/g).map((link) => [page, link]));
  const broken = links.filter(([page, link]) => {
    const [file, anchor] = link.split("#");
    const target = file ? join(dirname(page), file) : page;
    return !existsSync(join(ROOT, target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  });
  expect(links.length).toBeGreaterThan(PAGES.length);
  expect(broken).toEqual([]);
});

it("lists every page in the README", () => {
  expect(PAGES.slice(1).filter((page) => !proseOf("README.md").includes(`(${page})`))).toEqual([]);
});

it("names only source files that exist", () => {
  const paths = PAGES.flatMap((page) => captured(proseOf(page), /`((?:[\w-]+\/)+[\w.-]+\.(?:ts|lua))`/g));
  const ours = paths.filter((path) => [ROOT, join(ROOT, "src")].some((at) => existsSync(join(at, path.split("/")[0]))));
  expect(ours).not.toEqual([]);
  expect(ours.filter((path) => !existsSync(join(ROOT, path)) && !existsSync(join(ROOT, "src", path)))).toEqual([]);
});
