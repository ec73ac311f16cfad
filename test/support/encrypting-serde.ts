import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { JsonPlusSerializer, type SerializerProtocol } from "@langchain/langgraph-checkpoint";

/** AES-256-GCM around another serde. The nonce is random, so equal values never give equal bytes. */
export function encryptingSerde(
  key: Buffer = Buffer.alloc(32, 7),
  inner: SerializerProtocol = new JsonPlusSerializer(),
): SerializerProtocol {
  return {
    async dumpsTyped(value) {
      const [type, plain] = await inner.dumpsTyped(value);
      const nonce = randomBytes(12);
      const cipher = createCipheriv("aes-256-gcm", key, nonce);
      const body = Buffer.concat([cipher.update(plain), cipher.final()]);
      return [`${type}+aes`, new Uint8Array(Buffer.concat([nonce, cipher.getAuthTag(), body]))];
    },
    async loadsTyped(type, data) {
      if (!type.endsWith("+aes")) throw new Error(`Not encrypted: ${type}`);
      const sealed = Buffer.from(data);
      const decipher = createDecipheriv("aes-256-gcm", key, sealed.subarray(0, 12)).setAuthTag(sealed.subarray(12, 28));
      const plain = Buffer.concat([decipher.update(sealed.subarray(28)), decipher.final()]);
      return inner.loadsTyped(type.slice(0, -"+aes".length), new Uint8Array(plain));
    },
  };
}
