import { once } from "node:events";
import { createServer, request } from "node:http";
import { DeleteObjectCommand, paginateListObjectsV2, PutObjectCommand } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { collectObjects } from "../../src/transfer/offload/collect.js";
import { collect } from "../support/collect.js";
import { chat, readChat, transcript } from "../support/graphs.js";
import { putValues, readValues, threadConfig } from "../support/scripted-thread.js";
import { seededBytes } from "../support/seeded-random.js";
import { type S3Server, startS3 } from "../support/servers/s3-server.js";
import { useKeyspace } from "../support/use-keyspace.js";
import { isHeartbeat } from "./objects.js";

const noiseBytes = seededBytes("s3");
const keyspace = useKeyspace();
let s3: S3Server;

beforeAll(async () => {
  vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");
  s3 = await startS3();
});
beforeEach(() => Object.entries(s3.env).forEach(([name, value]) => vi.stubEnv(name, value)));
afterAll(() => s3?.stop());

const path = () => `my threads/${keyspace.prefix}/`;

function saver(url = `s3://${s3.bucket}/${encodeURI(path())}`) {
  const opened = keyspace.saver({ offload: { url, graceMs: 0, timeoutMs: 60_000 } });
  onTestFinished(() => opened.end());
  return opened;
}

async function objects(): Promise<string[]> {
  const pages = await collect<any>(paginateListObjectsV2({ client: s3.client }, { Bucket: s3.bucket, Prefix: path() }));
  return pages.flatMap(({ Contents = [] }) => Contents.map(({ Key }) => Key)).filter((key) => !isHeartbeat(key));
}

it("takes a thread out and brings it back, with the SDK's usual variables", async () => {
  await chat(saver(), 0, 3);
  await saver().offload("t");
  expect([(await objects()).length, (await keyspace.keys()).length]).toEqual([1, 1]);
  await chat(saver(), 3, 4);
  expect(await readChat(keyspace.saver())).toEqual(transcript(4));
  await expect.poll(objects).toEqual([]);
});

it("holds a large attachment under an odd id, and removes it with the thread", async () => {
  const [id, picture] = ["../a b+{é}?#%", new Uint8Array(noiseBytes(9_000_000))];
  await putValues(saver(), threadConfig(id), { picture });
  await saver().offload(id);
  expect(Buffer.compare((await readValues(saver(), threadConfig(id))).picture, picture)).toBe(0);
  await saver().offload(id);
  await saver().deleteThread(id);
  expect([...(await objects()), ...(await keyspace.keys())]).toEqual([]);
});

it("tells a missing object from a damaged one, a missing bucket and a refusal", async () => {
  await chat(saver(), 0, 1);
  await saver().offload("t");
  const object = { Bucket: s3.bucket, Key: (await objects())[0] };
  await s3.client.send(new PutObjectCommand({ ...object, Body: Buffer.from("something else") }));
  await expect(readChat(saver())).rejects.toMatchObject({ code: "OBJECT_DAMAGED" });
  await s3.client.send(new DeleteObjectCommand(object));
  await expect(readChat(saver())).rejects.toMatchObject({ code: "OBJECT_MISSING" });
  await expect(readChat(saver("s3://no-such-bucket"))).rejects.toMatchObject({ code: "OBJECT_STORE_FAILED" });
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", "mistyped");
  await expect(readChat(saver())).rejects.toMatchObject({ code: "OBJECT_STORE_FAILED" });
});

it("takes the server and the region from the URL, ahead of the variables", async () => {
  for (const name of ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"]) vi.stubEnv(name, `${s3.endpoint}/wrong-bucket`);
  vi.stubEnv("AWS_REGION", "");
  await chat(saver(), 0, 1);
  await saver(`s3://${s3.bucket}/${encodeURI(path())}?endpoint=${s3.endpoint}&region=us-east-1`).offload("t");
  expect(await objects()).toHaveLength(1);
});

it("needs no region for a server that the URL names", async () => {
  vi.stubEnv("AWS_REGION", undefined);
  await chat(saver(), 0, 1);
  await saver(`s3://${s3.bucket}/${encodeURI(path())}?endpoint=${s3.endpoint}`).offload("t");
  expect(await objects()).toHaveLength(1);
});

it("works through a host that refuses the SDK's checksum headers", async () => {
  const host = createServer((asked, answer) => {
    const { method, headers, url } = asked;
    if (Object.keys(headers).some((name) => /^x-amz-(.*checksum|trailer)/.test(name)))
      return answer.writeHead(501).end();
    const relay = (reply) => reply.pipe(answer.writeHead(reply.statusCode, reply.headers));
    return asked.pipe(request(s3.endpoint + url, { method, headers }, relay));
  });
  await once(host.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void host.close());
  const strict = saver(
    `s3://${s3.bucket}/${encodeURI(path())}?endpoint=http://127.0.0.1:${(host.address() as any).port}`,
  );
  await chat(strict, 0, 2);
  expect(await strict.offload("t")).toMatchObject({ offloaded: true });
  expect(await readChat(strict)).toEqual(transcript(2));
  await strict.deleteThread("t");
  expect(await objects()).toEqual([]);
});

it("collects the objects of expired threads", async () => {
  const writer = saver();
  for (const id of ["kept", "expired"]) {
    await putValues(writer, threadConfig(id), { id });
    await writer.offload(id);
  }
  await writer.setThreadTTL("expired", 0.0001);
  await expect.poll(() => writer.getThreadInfo("expired")).toBeUndefined();
  expect(await collectObjects(writer.keyspace)).toMatchObject({ objects: 2, removed: 1 });
  expect(await objects()).toEqual([expect.stringMatching(/t-kept$/)]);
});
