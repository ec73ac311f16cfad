import type { StateChange } from "../../checkpoint/feed/state-changes.js";
import { name, plural } from "../format.js";
import { isRecord, isTagged } from "./plain.js";
import type { ChannelView } from "./read-state.js";

const LINE_LENGTH = 72;
const SIGNS = { add: "+", remove: "-", write: "write to", snapshot: "snapshot of" };

const indent = (lines: string[]): string[] => lines.map((line) => `  ${line}`);

function messageLine({ $message: type, content = "", tool_calls: calls, name: from }: Record<string, unknown>): string {
  const text = typeof content === "string" ? content : JSON.stringify(content);
  const called = (Array.isArray(calls) ? calls : []).filter(isRecord);
  const parts = [text, ...called.map((call) => `→ ${name(String(call.name))}(${JSON.stringify(call.args)})`)];
  const speaker = type === "tool" && typeof from === "string" ? `tool ${name(from)}` : String(type);
  return `[${speaker}] ${parts.filter(Boolean).join(" ")}`;
}

/** A value from `plain` on one line, unless it is a list or record that reads better spread out. */
function inline(value: unknown): string | undefined {
  if (isTagged(value)) {
    if ("$message" in value) return messageLine(value);
    if ("$bytes" in value) return `<${plural(Buffer.byteLength(String(value.$bytes), "base64"), "byte")}>`;
    if ("$undefined" in value) return "undefined";
  }
  const json = JSON.stringify(value);
  const isShort = json.length <= LINE_LENGTH && !/"\$(message|bytes)":/.test(json);
  return isShort || typeof value !== "object" ? json : undefined;
}

function blockLines(value: unknown): string[] {
  if (!Array.isArray(value))
    return Object.entries(value as object).flatMap(([key, field]) => labelled(name(key), field));
  return value.flatMap((item) => {
    const line = inline(item);
    return (line === undefined ? blockLines(item) : [line]).map((text, i) => `${i === 0 ? "-" : " "} ${text}`);
  });
}

export function labelled(label: string, value: unknown): string[] {
  const line = inline(value);
  return line === undefined ? [`${label}:`, ...indent(blockLines(value))] : [`${label}: ${line}`];
}

export function channelLines(channel: string, view: ChannelView): string[] {
  if (view.kind === "value") return labelled(name(channel), view.value);
  const { kind, base, writes } = view;
  if (writes.length === 0 && base !== undefined) return labelled(`${name(channel)} (${kind})`, base);
  const start = base === undefined ? ["base: the channel's default"] : labelled("base", base);
  return [
    `${name(channel)} (${kind}; its value is what your reducer makes of these):`,
    ...indent([...start, ...writes.flatMap((write, i) => labelled(`write ${i + 1}`, write))]),
  ];
}

export function changeLines({ op, path: [channel, ...rest], value }: StateChange): string[] {
  const steps = rest.map((step) => (/^[a-z_]\w*$/i.test(String(step)) ? `.${step}` : `[${JSON.stringify(step)}]`));
  return labelled(`${SIGNS[op]} ${name(String(channel))}${steps.join("")}`, value);
}
