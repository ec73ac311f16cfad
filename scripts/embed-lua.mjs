// Assembles each script in lua/ with the files it includes and writes them into one TypeScript module, because reading
// .lua files at run time breaks under bundlers. With --out DIR it also writes the assembled scripts, for the checkers.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

const root = fileURLToPath(new URL("..", import.meta.url));
const { values } = parseArgs({ options: { out: { type: "string" } } });

function assemble(name, included = new Set()) {
  if (included.has(name)) return "";
  included.add(name);
  const source = readFileSync(join(root, "lua", `${name}.lua`), "utf8").replaceAll("\r\n", "\n");
  return source.replace(/^ *-- @include (\S+)$/gm, (_, file) => assemble(file, included));
}

// Redis makes each of a script's functions anew at every call, which is a good part of what a short script costs.
function withoutUnused(source) {
  const isUsed = (name) => source.split(new RegExp(`\\b${name}\\b`)).length > 2;
  const shorter = source.replace(/^local function (\w+)\(.*?^end\n/gms, (text, name) => (isUsed(name) ? text : ""));
  return shorter === source ? source : withoutUnused(shorter);
}

const names = readdirSync(join(root, "lua"))
  .filter((file) => file.endsWith(".lua"))
  .map((file) => file.slice(0, -".lua".length))
  .toSorted();
const withoutComments = (source) => source.replace(/^\s*--.*\n/gm, "");
const scripts = Object.fromEntries(names.map((name) => [name, withoutUnused(withoutComments(assemble(name)))]));

writeFileSync(
  join(root, "src/store/scripts.generated.ts"),
  `// Written by scripts/embed-lua.mjs from lua/.\nexport const SCRIPTS = ${JSON.stringify(scripts, null, 2)};\n`,
);

if (values.out) {
  mkdirSync(values.out, { recursive: true });
  for (const name of names) writeFileSync(join(values.out, `${name}.lua`), assemble(name));
}
