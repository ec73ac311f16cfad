import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import type { Codec } from "../../codec/codec.js";
import { type RoundTrip, through } from "../losses.js";

type Serde = SerializerProtocol | undefined;

/** Nothing when no value can be lost: it has been through this serde already, or through LangGraph's into our codec. */
export function roundTripOf(from: Serde, to: Serde, codec: Codec): RoundTrip | undefined {
  if (to) return from === to ? undefined : through(to);
  if (from?.constructor?.name === "JsonPlusSerializer") return undefined;
  return async (value) => {
    const captures = codec.capturing();
    const node = captures.value(value);
    await captures.settled();
    return (await codec.restore([node]))[0];
  };
}
