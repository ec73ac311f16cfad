// The items of the frozen fixture. `npx tsx test/store/freeze.ts store-3` writes that of a new format.
import { AIMessage } from "@langchain/core/messages";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { hashEmbeddings } from "./embeddings.js";

export const optionsFor = (sealed: boolean) => ({
  prefix: sealed ? "sealed" : "langgraph",
  index: { dims: 7, embeddings: hashEmbeddings(), fields: ["text", "tags[*]"] },
  ...(sealed ? { serde: encryptingSerde() } : {}),
});

/** In the order of a search. */
export const ITEMS = [
  ...["z", "a", "/notes/plan.md"].map((key) => ({ namespace: ["memories"], key, value: { text: `about ${key}` } })),
  { namespace: ["users", "{é}/😀 %"], key: "a b!\n\ud83d", value: { bytes: Uint8Array.of(0, 255), set: new Set([1]) } },
  { namespace: ["users", "ada"], key: "drink", value: { text: "tea", tags: ["hot", "green"] } },
  { namespace: ["users", "ada"], key: "brief", value: { text: "for a century" }, ttl: 100 * 365 * 24 * 60 },
  { namespace: ["users", "ada", "mail", "2025"], key: "", value: { at: new Date(5), said: new AIMessage("Hello.") } },
];
