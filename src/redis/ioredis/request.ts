import type { Argument, Verb } from "../driver.js";

const bulk = (text: string): string => `$${Buffer.byteLength(text)}\r\n${text}\r\n`;

/**
 * A script call as Redis takes it, in one buffer. ioredis makes several for each argument, which takes a call with
 * three keys and 1 kB of arguments from 14 to 21 µs of CPU, with 32 callers.
 */
export function encodeRequest(
  verb: Verb,
  script: string,
  keys: readonly string[],
  prefix: string,
  args: readonly Argument[],
): Buffer {
  const texts = [`*${3 + keys.length + args.length}\r\n${bulk(verb)}${bulk(script)}${bulk(String(keys.length))}`];
  for (const key of keys) texts[0] += bulk(prefix + key);
  const buffers: Buffer[] = [];
  let length = 0;
  for (const arg of args) {
    if (typeof arg !== "object") texts[buffers.length] += bulk(String(arg));
    else {
      texts[buffers.length] += `$${arg.length}\r\n`;
      texts.push("\r\n");
      buffers.push(arg);
      length += arg.length;
    }
  }
  for (const text of texts) length += Buffer.byteLength(text);
  const request = Buffer.allocUnsafe(length);
  let at = request.write(texts[0]);
  for (let i = 0; i < buffers.length; i++) {
    request.set(buffers[i], at);
    at += buffers[i].length;
    at += request.write(texts[i + 1], at);
  }
  return request;
}
