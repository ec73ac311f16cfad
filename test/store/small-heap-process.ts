// Puts large binary values into a store with an index: `small-heap-process.ts URL PREFIX`. It prints how each put ended.
import { RedisStore } from "../../src/store/index.js";
import { hashEmbeddings } from "./embeddings.js";

const [url, prefix] = process.argv.slice(2);
const store = new RedisStore(url, { prefix, timeoutMs: 60_000, index: { dims: 7, embeddings: hashEmbeddings() } });
const outcomes = [];
for (const bytes of [new Uint8Array(40e6), Buffer.alloc(40e6), new Uint8Array(30e6), Buffer.alloc(30e6)]) {
  outcomes.push(
    await store.put(["files"], "k", { bytes }).then(
      () => "stored",
      (error) => error.code,
    ),
  );
}
console.log(JSON.stringify(outcomes));
await store.end();
