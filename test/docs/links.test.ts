import { existsSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../package/consumer.js";
import { PAGES, textOf } from "./pages.js";

const proseOf = (page: string) => textOf(page).replace(/^ *```[^]*?^ *```/gm, "");

/** As GitHub names a page's headings. */
const anchorsOf = (page: string) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );

function leadsSomewhere(page: string, link: string): boolean {
  const [path, anchor] = link.split("#");
  const target = path ? join(page, "..", path) : page;
  return existsSync(join(ROOT, target)) && (anchor === undefined || anchorsOf(target).includes(anchor));
}

it("every relative link and anchor in the README and the docs leads somewhere", () => {
  const links = PAGES.flatMap((page) =>
    [...proseOf(page).matchAll(/(?:\]\(|\b(?:src|href)=")(?!\w+:)([^)"\s]+)/g)].map(([, link]) => ({ page, link })),
  );
  expect(links).toContainEqual({ page: "README.md", link: "docs/api.md" });
  expect(links.filter(({ page, link }) => !leadsSomewhere(page, link))).toEqual([]);
});
