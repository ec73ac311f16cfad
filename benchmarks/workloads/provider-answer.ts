import { createHash } from "node:crypto";
import { AIMessage } from "@langchain/core/messages";

/** An answer with the id and metadata that `ChatOpenAI` gives it. `promptLength` is the characters that came before it. */
export function providerAnswer(content: string, promptLength: number): AIMessage {
  const input = Math.ceil(promptLength / 4);
  const output = content.split(" ").length;
  const total = input + output;
  const cached = input - (input % 128);
  return new AIMessage({
    id: `chatcmpl-${createHash("sha256").update(`${promptLength} ${content}`).digest("base64url").slice(0, 29)}`,
    content,
    response_metadata: {
      tokenUsage: { promptTokens: input, completionTokens: output, totalTokens: total },
      finish_reason: "stop",
      model_provider: "openai",
      model_name: "gpt-4o-2024-08-06",
      usage: {
        prompt_tokens: input,
        completion_tokens: output,
        total_tokens: total,
        prompt_tokens_details: { cached_tokens: cached, audio_tokens: 0 },
        completion_tokens_details: {
          reasoning_tokens: 0,
          audio_tokens: 0,
          accepted_prediction_tokens: 0,
          rejected_prediction_tokens: 0,
        },
      },
      system_fingerprint: "fp_7f6be3efb0",
    },
    usage_metadata: {
      output_tokens: output,
      input_tokens: input,
      total_tokens: total,
      input_token_details: { audio: 0, cache_read: cached },
      output_token_details: { audio: 0, reasoning: 0 },
    },
  });
}
