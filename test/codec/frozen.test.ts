import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { Codec } from "../../src/codec/codec.js";
import { fromWire, unpack } from "../../src/codec/wire.js";

it("opens the frozen forms of added fields, Headers and URLSearchParams", async () => {
  const bytes = Buffer.from(readFileSync(new URL("../fixtures/own-fields.base64", import.meta.url), "utf8"), "base64");
  const [values] = await new Codec({ maxValueBytes: Infinity, maxDepth: 100 }).restore([fromWire(unpack(bytes))]);
  const [message, error, map, headers, query] = values;
  expect(message).toMatchObject({
    type: "ai",
    content: "hi",
    sources: ["a"],
    seen: true,
    lc_kwargs: { sources: ["a"] },
  });
  expect([String(error), error.code, error.cause]).toEqual(["TypeError: bad", "E1", "root"]);
  expect([map.get(1), map.unit, headers.get("a"), query.getAll("b")]).toEqual([2, "kg", "1", ["2", "3"]]);
});
