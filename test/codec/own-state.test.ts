import { createSecretKey } from "node:crypto";
import { EventEmitter } from "node:events";
import { runInNewContext } from "node:vm";
import { Document } from "@langchain/core/documents";
import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { describe, expect, it } from "vitest";
import { notesGraph, notesOf } from "../saver/held-runs.js";
import { encryptingSerde } from "../support/encrypting-serde.js";
import { diffList } from "../support/graphs.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { textOf } from "../support/seeded-random.js";
import { useKeyspace } from "../support/use-keyspace.js";

const keyspace = useKeyspace();

async function reload(x, options = {}) {
  await putValues(keyspace.saver(options), threadConfig(), { x });
  return (await readValues(keyspace.saver(options), threadConfig())).x;
}

class Cited extends AIMessage {
  sources;
  constructor(fields) {
    super(fields);
    this.sources = fields.sources ?? ["default"];
  }
}

class Tally extends Map {
  unit = "kg";
}

class Money {
  #cents = 5;
  currency = "EUR";
  get cents() {
    return this.#cents;
  }
}

describe("a message keeps a field", () => {
  it.each([
    ["that its subclass was given", () => new Cited({ content: "hi", sources: [{ url: "a" }] }), "sources"],
    ["that its subclass made up", () => new Cited({ content: "hi" }), "sources"],
    ["that was set later", () => Object.assign(new HumanMessage("hi"), { at: new Date(5) }), "at"],
    ["that belongs to another type", () => Object.assign(new HumanMessage("hi"), { artifact: [1] }), "artifact"],
    ["that replaces its type", () => Object.assign(new HumanMessage("hi"), { type: "note" }), "type"],
    [
      "that hides a getter",
      () => Object.defineProperty(new AIMessage("hi"), "text", { value: "own", enumerable: true }),
      "text",
    ],
  ])("%s", async (_, make, field) => {
    const back = await reload(make());
    expect(back[field]).toEqual(make()[field]);
    expect(back.toJSON().kwargs).toEqual(make().toJSON().kwargs);
    expect({ ...(await reload(back)) }).toEqual({ ...back });
  });
});

describe("an error", () => {
  const source = `Object.assign(new TypeError("bad", { cause: new Error("root", { cause: 7 }) }), { code: "E1", at: [1] })`;

  it.each([
    ["this realm", { Error, TypeError }],
    ["a vm context", {}],
  ])("of %s keeps its fields and its cause", async (_, globals) => {
    const back = await reload(runInNewContext(source, globals));
    expect(back).toBeInstanceOf(TypeError);
    expect([back.message, { ...back }]).toEqual(["bad", { code: "E1", at: [1] }]);
    expect([back.cause.message, back.cause.cause]).toEqual(["root", 7]);
  });

  it("keeps the errors that it gathers", async () => {
    const back = await reload(new AggregateError([new RangeError("a"), new DOMException("b", "AbortError")], "all"));
    expect([back, ...back.errors].map(String)).toEqual(["AggregateError: all", "RangeError: a", "AbortError: b"]);
  });

  it("is not refused for what its toJSON() gives", async () => {
    const error = Object.assign(new Error("502"), {
      toJSON: () => ({ status: 502, config: { data: new FormData() } }),
    });
    expect(await reload(error)).toEqual({ status: 502, config: { data: "[FormData]" } });
  });

  it("names the live objects that it points at, and stores nothing of them", async () => {
    class Request extends EventEmitter {
      authorization = "secret";
    }
    const error = Object.assign(new Error("429"), { request: new Request(), retry: { done: Promise.resolve() } });
    error.cause = error;
    const expected = { request: "[Request]", retry: { done: "[Promise]" }, cause: "[Circular]" };
    expect({ ...(await reload(error)) }).toEqual(expected);
  });
});

it.each([
  [
    "Headers",
    new Headers([
      ["set-cookie", "a"],
      ["set-cookie", "b"],
      ["x", "1"],
    ]),
  ],
  ["empty Headers", new Headers()],
  ["URLSearchParams", new URLSearchParams("a=1&b=%26&a=2")],
])("%s come back as such", async (_, value) => {
  const back = await reload(value);
  expect([back.constructor, [...back]]).toEqual([value.constructor, [...value]]);
});

it.each([
  ["a Map", () => new Tally([[1, 2]]), Map],
  ["a Set", () => Object.assign(new Set([1]), { unit: "kg" }), Set],
  [
    "an Array",
    () =>
      new (class extends Array {
        unit = "kg";
      })("a", "b"),
    Array,
  ],
  [
    "an empty Array",
    () =>
      new (class extends Array {
        unit = "kg";
      })(),
    Array,
  ],
])("%s keeps the fields that were added to it", async (_, make, Class) => {
  const back = await reload(make());
  expect([back.constructor, [...back], back.unit]).toEqual([Class, [...make()], "kg"]);
});

it.each([
  ["the built-in codec", {}],
  ["a custom serde", { serde: encryptingSerde() }],
])("with %s, values of another realm come back as this one's", async (_, options) => {
  const value = runInNewContext(`({ all: [new Map([[1, new Set([2])]]), /a/g, Uint8Array.of(1), new Error("e")] })`);
  const all = [new Map([[1, new Set([2])]]), /a/g, Uint8Array.of(1), new Error("e")];
  expect(await reload(value, options)).toStrictEqual({ all });
});

it.each([
  ["Promise", () => Promise.resolve(1)],
  ["Promise", () => runInNewContext("Promise.resolve(1)")],
  ["WeakMap", () => new WeakMap()],
  ["WeakRef", () => new WeakRef({})],
  ["Map Iterator", () => new Map([[1, 2]]).keys()],
  [
    "Generator",
    () =>
      (function* () {
        yield 1;
      })(),
  ],
  ["Response", () => new Response("body")],
  ["Blob", () => new Blob(["bytes"])],
  ["FormData", () => new FormData()],
  ["ReadableStream", () => new ReadableStream()],
  ["SecretKeyObject", () => createSecretKey(Buffer.alloc(16))],
  ["Money", () => new Money()],
  [
    "Capped",
    () =>
      new (class Capped extends Map {
        #max = 1;
        isFull = () => this.size >= this.#max;
      })(),
  ],
  [
    "Signed",
    () =>
      new (class Signed extends AIMessage {
        #by = "me";
        by = () => this.#by;
      })("hi"),
  ],
])("a %s is refused by name, and nothing is stored", async (name, make) => {
  const x = [new ToolMessage({ content: "", tool_call_id: "c", artifact: { held: make() } })];
  const refusal = { code: "UNSUPPORTED_VALUE", channel: "x", message: expect.stringContaining(`"${name}"`) };
  await expect(putValues(keyspace.saver(), threadConfig(), { x })).rejects.toMatchObject(refusal);
  expect(await keyspace.keys()).toEqual([]);
});

it.each([
  ["a URL", new URL("https://example.com/a?b"), "https://example.com/a?b"],
  ["a Document", new Document({ pageContent: "p" }), { pageContent: "p", metadata: {} }],
  ["private fields with a toJSON()", Object.assign(new Money(), { toJSON: () => "5 EUR" }), "5 EUR"],
  [
    "private methods",
    new (class {
      n = this.#one();
      #one() {
        return 1;
      }
    })(),
    { n: 1 },
  ],
  [
    "an instance with no fields",
    new (class {
      run() {}
    })(),
    {},
  ],
  ["a match of a RegExp", /b/.exec("ab"), ["b"]],
])("%s is stored as LangGraph stores it", async (_, value, expected) => {
  expect(await reload(value)).toEqual(expected);
});

it("notices a change in place of any of these", async () => {
  const saver = keyspace.saver();
  const x = [new Cited({ content: "hi" }), new Error("e", { cause: [1] }), new Tally(), new Headers()];
  const parent = await putValues(saver, threadConfig(), { x });
  x[0].sources.push("more");
  x[1].cause.push(2);
  x[2].unit = "g";
  x[3].set("a", "1");
  await putValues(saver, parent, { x });
  const [message, error, tally, headers] = (await readValues(keyspace.saver(), threadConfig())).x;
  expect([message.sources, error.cause, tally.unit, headers.get("a")]).toEqual([["default", "more"], [1, 2], "g", "1"]);
});

it("reads back each version of a large container with added fields", async () => {
  const [saver, x] = [keyspace.saver(), new Tally()];
  let config = threadConfig();
  for (let step = 0; step < 20; step++) {
    config = await putValues(saver, config, { x: x.set(step, textOf(step)) });
    const back = (await readValues(keyspace.saver(), threadConfig())).x;
    expect([[...back], back.unit]).toEqual([[...x], "kg"]);
  }
});

class Tensor extends Float32Array {
  shape = [1, 2];
}

describe.each([
  ["a Buffer", () => Object.assign(Buffer.alloc(200), { name: "a.png" })],
  ["an empty Uint8Array", () => Object.assign(new Uint8Array(0), { name: "a.png" })],
  ["a typed array's subclass", () => new Tensor(2)],
  ["an ArrayBuffer", () => Object.assign(new ArrayBuffer(2), { name: "a.png" })],
  ["a DataView", () => Object.assign(new DataView(new ArrayBuffer(2)), { name: "a.png" })],
])("%s with a field of its own is refused", (_, make) => {
  const refusal = { code: "UNSUPPORTED_VALUE", message: expect.stringContaining(make().constructor.name) };

  it.each([undefined, encryptingSerde()])("as a value (%#)", async (serde) => {
    await expect(reload([make()], { serde })).rejects.toMatchObject(refusal);
  });

  it("within a DiffChannel's write", async () => {
    const graph = notesGraph(keyspace.saver(), { list: diffList });
    await graph.invoke({ notes: [] }, threadConfig());
    const write = graph.invoke({ notes: [{ file: make() }] }, { ...threadConfig(), durability: "exit" });
    await expect(write).rejects.toMatchObject(refusal);
  });
});

it("notices a field that is added to stored bytes, and takes bytes of any realm or class that have none", async () => {
  const [saver, x] = [keyspace.saver(), Buffer.alloc(200)];
  const parent = await putValues(saver, threadConfig(), { x });
  const marked = putValues(saver, parent, { x: Object.assign(x, { name: "a.png" }) });
  await expect(marked).rejects.toMatchObject({ code: "UNSUPPORTED_VALUE" });
  const bare = [new (class extends Uint16Array {})([1, 2]).subarray(1), runInNewContext("new Uint8Array([3])")];
  expect(await reload(bare)).toEqual([new Uint16Array([2]), new Uint8Array([3])]);
});

it("keeps a Map's own field in a DiffChannel's write", async () => {
  const graph = notesGraph(keyspace.saver(), { list: diffList });
  await graph.invoke({ notes: [Object.assign(new Map([[1, 2]]), { unit: "kg" })] }, threadConfig());
  const [map] = await notesOf(keyspace.saver(), { list: diffList });
  expect([[...map], map.unit]).toEqual([[[1, 2]], "kg"]);
});
