import { createHash, getFips } from "node:crypto";
import type * as S3 from "@aws-sdk/client-s3";
import { RedisDeltaError } from "../../errors.js";
import type { OwnStore } from "./object-store.js";

export interface S3Location {
  readonly bucket: string;
  /** "" or a path that ends in `/`. */
  readonly path: string;
  readonly endpoint: string | undefined;
  readonly region: string | undefined;
  readonly forcePathStyle: boolean | undefined;
}

interface Loaded {
  readonly sdk: typeof S3;
  readonly client: S3.S3Client;
}

type Call = { signal: AbortSignal };

async function load({ endpoint, region, forcePathStyle }: S3Location): Promise<Loaded> {
  // A bundler would fail on a literal name where the package is not installed.
  const name = ["@aws-sdk", "client-s3"].join("/");
  let sdk: typeof S3;
  try {
    sdk = (await import(/* webpackIgnore: true */ /* @vite-ignore */ name)) as typeof S3;
  } catch (cause) {
    const problem = `An s3:// URL needs the package ${name}, which could not be loaded`;
    throw new RedisDeltaError("INVALID_OPTION", `${problem}. Run: npm install ${name}`, { cause });
  }
  // Servers other than Amazon's seldom have a host name for each bucket, and the SDK has no variable to say so.
  const isOwnServer = Boolean(endpoint ?? process.env.AWS_ENDPOINT_URL_S3 ?? process.env.AWS_ENDPOINT_URL);
  const settings = {
    ...(endpoint && { endpoint }),
    ...(region && { region }),
    forcePathStyle: forcePathStyle ?? isOwnServer,
    // Many servers refuse the SDK's checksum headers. An object has a checksum of its own, and is read back.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
  } as const;
  const client = new sdk.S3Client(settings);
  // The SDK signs for a region, which means nothing to most servers other than Amazon's.
  const lacksRegion = isOwnServer && !(await client.config.region().catch(() => undefined));
  return { sdk, client: lacksRegion ? new sdk.S3Client({ ...settings, region: "us-east-1" }) : client };
}

/** Objects in a bucket. The SDK is loaded at the first call, and finds its credentials as it always does. */
export function s3Store(location: S3Location): OwnStore {
  const { bucket: Bucket, path } = location;
  let loading: Promise<Loaded> | undefined;
  const loaded = (): Promise<Loaded> => (loading ??= load(location));
  return {
    async put(name: string, Body: Uint8Array, { signal }: Call): Promise<void> {
      const { sdk, client } = await loaded();
      // A bucket with Object Lock wants a checksum, and every server takes this one. FIPS mode has no MD5.
      const checksum = getFips()
        ? ({ ChecksumAlgorithm: "SHA256" } as const)
        : { ContentMD5: createHash("md5").update(Body).digest("base64") };
      await client.send(new sdk.PutObjectCommand({ Bucket, Key: path + name, Body, ...checksum }), {
        abortSignal: signal,
      });
    },

    async get(name: string, { signal }: Call): Promise<Uint8Array | undefined> {
      const { sdk, client } = await loaded();
      try {
        const command = new sdk.GetObjectCommand({ Bucket, Key: path + name });
        const { Body } = await client.send(command, { abortSignal: signal });
        return await Body!.transformToByteArray();
      } catch (error) {
        if ((error as Error).name === "NoSuchKey") return undefined;
        throw error;
      }
    },

    async delete(name: string, { signal }: Call): Promise<void> {
      const { sdk, client } = await loaded();
      try {
        await client.send(new sdk.DeleteObjectCommand({ Bucket, Key: path + name }), { abortSignal: signal });
      } catch (error) {
        // Amazon's S3 never says so, but some of the servers that imitate it do.
        if ((error as Error).name !== "NoSuchKey") throw error;
      }
    },

    async *list(prefix: string, { signal }: Call): AsyncGenerator<string> {
      const { sdk, client } = await loaded();
      const query = { Bucket, Prefix: path + prefix };
      for await (const page of sdk.paginateListObjectsV2({ client }, query, { abortSignal: signal })) {
        for (const { Key } of page.Contents ?? []) yield Key!.slice(path.length);
      }
    },

    close(): void {
      loading?.then(({ client }) => client.destroy()).catch(() => {});
    },
  };
}
