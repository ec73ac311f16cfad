import { fileURLToPath } from "node:url";
import { z } from "zod";
import { quote } from "../errors.js";
import { delayMs, optionsObject, withMethods } from "../options.js";
import type { ObjectStore } from "../transfer/offload/object-store.js";
import type { S3Location } from "../transfer/offload/s3-store.js";

const EXPECTED = "expected file:///absolute/path, s3://bucket/path, or an object with the methods put, get and delete";
const S3_PARAMETERS = ["endpoint", "region", "forcePathStyle"];
const DAY_MS = 86_400_000;

function s3At({ hostname, port, pathname, searchParams }: URL): S3Location {
  const unknown = [...searchParams.keys()].find((key) => !S3_PARAMETERS.includes(key));
  if (unknown !== undefined) throw new Error(`unknown parameter ${quote(unknown)}; use ${S3_PARAMETERS.join(", ")}`);
  if (hostname === "" || port !== "") throw new Error("expected s3://bucket/path, and a server as ?endpoint=");
  const [endpoint, region, style] = S3_PARAMETERS.map((key) => searchParams.get(key) ?? undefined);
  if (endpoint !== undefined && !(/^https?:\/\//.test(endpoint) && URL.canParse(endpoint))) {
    throw new Error("endpoint must be an http:// or https:// URL");
  }
  if (![undefined, "true", "false"].includes(style)) throw new Error("forcePathStyle must be true or false");
  const parts = decodeURIComponent(pathname).split("/").filter(Boolean);
  const path = parts.map((part) => `${part}/`).join("");
  const forcePathStyle = style === undefined ? undefined : style === "true";
  return { bucket: hostname, path, endpoint, region, forcePathStyle };
}

/** A directory or a place in S3. An error says what is wrong without repeating the URL, which may hold a secret. */
export function locationOf(text: string): string | S3Location {
  if (!/^(file|s3):\/\//.test(text) || !URL.canParse(text)) throw new Error(EXPECTED);
  const url = new URL(text);
  if (url.username || url.password) throw new Error("credentials go in the AWS SDK's usual places, not in the URL");
  if (url.hash) throw new Error("write a # in the path as %23");
  if (url.protocol === "s3:") return s3At(url);
  if (url.search) throw new Error("a file:// URL takes no parameters");
  if (url.host && process.platform !== "win32") throw new Error("expected file:///absolute/path, with three slashes");
  return fileURLToPath(url);
}

const ownStore = withMethods<ObjectStore>("put", "get", "delete");

const url = z.custom<string | URL | ObjectStore>().check(({ value, issues }) => {
  try {
    if (typeof value === "string" || value instanceof URL) locationOf(String(value));
    else if (!ownStore.safeParse(value).success) throw new Error(EXPECTED);
  } catch (error) {
    issues.push({ code: "custom", message: (error as Error).message, input: undefined });
  }
});

export const offloadSettings = optionsObject({
  /** `file:///absolute/path`, `s3://bucket/path`, or an object store of your own. */
  url,
  /** How long one call to the object store may take. By default, the saver's `timeoutMs`. */
  timeoutMs: delayMs.positive().optional(),
  /** How long an object stays once it is not needed, for the backups of Redis that still name it. */
  graceMs: z
    .number()
    .nonnegative()
    .default(35 * DAY_MS),
});

export type OffloadSettings = z.output<typeof offloadSettings>;
