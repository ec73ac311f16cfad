// Writes the fixture of a new format: `npx tsx test/store/freeze.ts store-3`, or `store-export-2`. It replaces none.
import { writeFileSync } from "node:fs";
import { Redis } from "ioredis";
import { FIRST_LINE, lastLine, linesOf } from "../../src/cli/store/export-file.js";
import { storedItems } from "../../src/cli/store/open-items.js";
import { RedisStore } from "../../src/store/index.js";
import { startRedis } from "../support/servers/redis-server.js";
import { ITEMS, optionsFor } from "./fixture.js";

const server = await startRedis();
const client = new Redis(server.url);
const stores = [false, true].map((sealed) => new RedisStore(client, optionsFor(sealed)));
for (const store of stores) await store.batch(ITEMS);

/** The commands that make a key again, with their arguments in base64. */
async function commandsFor(key: string): Promise<string[][]> {
  const base64 = (part: Buffer | string) => Buffer.from(part).toString("base64");
  if (key.endsWith(":witness")) return [["SET", key, base64(await client.get(key))]];
  if (key.endsWith(":listing"))
    return (await client.zrange(key, 0, -1)).map((member) => ["ZADD", key, base64("0"), base64(member)]);
  return [
    [
      "HSET",
      key,
      ...Object.entries(await client.hgetallBuffer(key))
        .flat()
        .map(base64),
    ],
  ];
}

const commands = (await Promise.all((await client.keys("*")).sort().map(commandsFor))).flat();
const stored = commands.map((command) => `${JSON.stringify(command)}\n`).join("");

const { items } = stores[0] as any;
let exported = FIRST_LINE;
for await (const item of storedItems(items, items.operation("export"), [], "both")) exported += linesOf(item);
client.disconnect();
await server.stop();

const name = process.argv[2];
const text = name.includes("export") ? exported + lastLine(ITEMS.length) : stored;
writeFileSync(new URL(`../fixtures/${name}.jsonl`, import.meta.url), text, { flag: "wx" });
