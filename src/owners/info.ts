// A thread's info is stored as one text: a JSON object, or with a custom serde the JSON array of the type and the bytes,
// in base64, that the serde makes of that object's text.
import { z } from "zod";
import type { Codec } from "../codec/codec.js";
import { damaged } from "../errors.js";

export type JsonValue = string | number | boolean | null | JsonValue[] | { [key: string]: JsonValue };

/** What an application notes about a thread, such as its title. */
export type ThreadInfo = Record<string, JsonValue>;

const sealedShape = z.tuple([z.string(), z.base64()]);

function parsed<Value>(parse: () => Value): Value {
  try {
    return parse();
  } catch (cause) {
    throw damaged("the thread's info cannot be read", cause);
  }
}

async function textOf(codec: Codec, stored: string): Promise<string> {
  if (!stored.startsWith("[")) return stored;
  const [type, base64] = parsed(() => sealedShape.parse(JSON.parse(stored)));
  const { literals } = await codec.open([type, 0, Buffer.from(base64, "base64")]);
  return String((await codec.restore(literals))[0]);
}

export async function openInfo(codec: Codec, stored: string | undefined): Promise<ThreadInfo> {
  const text = await textOf(codec, stored ?? "{}");
  return parsed(() => JSON.parse(text) as ThreadInfo);
}

/** Nothing for info that has no field. */
export async function storeInfo(codec: Codec, info: ThreadInfo): Promise<string | undefined> {
  const text = JSON.stringify(info);
  if (text === "{}") return undefined;
  if (!codec.sealed) return text;
  const [type, , bytes] = await codec.seal({ ops: 0, literals: [text] });
  return JSON.stringify([type, Buffer.from(bytes as Uint8Array).toString("base64")]);
}

/** Stores info anew: opened by `from`, each string value passed through `mapString`, and stored by `to`. */
export async function rewriteInfo(
  stored: string | undefined,
  from: Codec,
  to: Codec,
  mapString: (text: string) => string = (text) => text,
): Promise<string | undefined> {
  const map = (_: string, value: unknown): unknown => (typeof value === "string" ? mapString(value) : value);
  return storeInfo(to, JSON.parse(JSON.stringify(await openInfo(from, stored)), map) as ThreadInfo);
}
