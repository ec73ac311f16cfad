import fc from "fast-check";
import { expect, it } from "vitest";
import { threadIdOf, ThreadKeys } from "../../src/format/keys.js";
import { SEEDED, text } from "../delta/arbitraries.js";

it("gives any thread id one hash tag that survives UTF-8 and leads back to it", () => {
  const threadId = fc.oneof(text, fc.constantFrom("}", "{a}", "%007b", "a}:meta")).filter((id) => id !== "");
  const property = fc.property(threadId, (id) => {
    const keys = new ThreadKeys("p", id).all.map((key) => Buffer.from(key).toString());
    expect(new Set(keys.map((key) => /\{([^}]+)\}/.exec(key)[1])).size).toBe(1);
    expect(new Set(keys.map((key) => threadIdOf("p", key)))).toEqual(new Set([id, undefined]));
  });
  fc.assert(property, SEEDED);
});
