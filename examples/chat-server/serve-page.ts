import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { Hono } from "hono";
import { secureHeaders } from "hono/secure-headers";
import { getMimeType } from "hono/utils/mime";

const pathOf = (file: string): string => fileURLToPath(new URL(`page/${file}`, import.meta.url));

/** Bundles the page in memory, and serves it. A deployment would build it once, ahead of time. */
export async function servePage(): Promise<Hono> {
  const entryPoints = ["main.tsx", "style.css", "icon.svg"].map(pathOf);
  const [html, { outputFiles }] = await Promise.all([
    readFile(pathOf("index.html"), "utf8"),
    build({
      entryPoints,
      bundle: true,
      minify: true,
      format: "esm",
      loader: { ".svg": "copy" },
      outdir: "/",
      write: false,
    }),
  ]);
  const app = new Hono();
  const headers = secureHeaders({ contentSecurityPolicy: { defaultSrc: ["'self'"] }, strictTransportSecurity: false });
  app.get("/", headers, (c) => c.html(html));
  for (const { path, text } of outputFiles) {
    app.get(`/${basename(path)}`, (c) => c.body(text, 200, { "content-type": getMimeType(path)! }));
  }
  return app;
}
