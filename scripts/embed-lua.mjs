// Assembles each script in lua/ with the files it includes and writes them into one TypeScript module, because reading
// .lua files at run time breaks under bundlers. With --out DIR it also writes the assembled scripts, for the checkers.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import luaparse from "luaparse";

const root = fileURLToPath(new URL("..", import.meta.url));
const { values } = parseArgs({ options: { out: { type: "string" } } });

function assemble(file, included = new Set()) {
  if (included.has(file)) return "";
  included.add(file);
  const source = readFileSync(join(root, "lua", file), "utf8").replaceAll("\r\n", "\n");
  return source.replace(/^ *-- @include (\S+)$/gm, (_, name) => assemble(`${name}.lua`, included));
}

function withoutComments(source) {
  const { comments } = luaparse.parse(source, { ranges: true });
  return comments.reduceRight((text, { range: [start, end] }) => text.slice(0, start) + text.slice(end), source);
}

/** The start of the first statement with one of the positions, in the innermost branch that has them all. */
function placeFor(block, positions) {
  const within = (start, end) => positions.filter((position) => position >= start && position < end);
  const statement = block.find(({ range }) => within(...range).length > 0);
  const holdsAll = ({ body }) => within(body[0]?.range[0], body.at(-1)?.range[1]).length === positions.length;
  const clause = statement.clauses?.find(holdsAll);
  return clause ? placeFor(clause.body, positions) : statement.range[0];
}

// Redis makes each of a script's functions anew at every call, which is a good part of what a short script costs. So each
// moves to where it is first needed, or goes. The last moves first, since it may use the others. luacheck allows no
// shadowing, so its names mean the same there.
function withFunctionsSunk(source, index = Infinity) {
  const names = [];
  const onCreateNode = (node) => node.type === "Identifier" && names.push(node);
  const { body } = luaparse.parse(source, { ranges: true, onCreateNode });
  const found = body.findLastIndex(({ type, isLocal }, i) => i < index && type === "FunctionDeclaration" && isLocal);
  if (found < 0) return source;
  const [start, end] = body[found].range;
  const uses = names.filter(({ name, range }) => name === body[found].identifier.name && range[0] >= end);
  const positions = uses.map(({ range }) => range[0]);
  const at = uses.length > 0 ? placeFor(body, positions) : end;
  const moved = uses.length > 0 ? `${source.slice(start, end)}\n` : "";
  return withFunctionsSunk(source.slice(0, start) + source.slice(end, at) + moved + source.slice(at), found);
}

// A script goes by its file's name, whichever folder it is in.
const files = readdirSync(join(root, "lua"), { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".lua") && basename(dirname(file)) !== "lib")
  .toSorted();
const scripts = {};
for (const file of files) {
  const name = basename(file, ".lua");
  if (name in scripts) throw new Error(`Two scripts are called ${name}.`);
  scripts[name] = withFunctionsSunk(withoutComments(assemble(file))).replace(/\n\s*\n/g, "\n");
}

writeFileSync(
  join(root, "src/redis/scripts.generated.ts"),
  `// Written by scripts/embed-lua.mjs from lua/.\nexport const SCRIPTS = ${JSON.stringify(scripts, null, 2)};\n`,
);

if (values.out) {
  mkdirSync(values.out, { recursive: true, encoding: "utf8" });
  for (const file of files) writeFileSync(join(values.out, basename(file)), assemble(file));
}
