import type { Legacy } from "../log/thread.js";

const notYet = (): never => {
  throw new Error("The reader of formats 1 and 2 is not written yet.");
};

export const legacy: Legacy = { factsOf: notYet, assertWhole: notYet, load: notYet };
