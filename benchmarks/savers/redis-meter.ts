import type { Redis } from "ioredis";

function field(info: unknown, name: string): number {
  return Number(new RegExp(`^${name}:([\\d.]+)`, "m").exec(String(info))![1]);
}

/**
 * Empties the server and returns the `used_memory` that this freed: every byte its keys cost, with the allocator's
 * rounding and the room that streams reserve, which MEMORY USAGE hides. Only for a server that we started.
 */
export async function drainRedis(admin: Redis): Promise<number> {
  // One at a time: in a batch the first reply can allocate an output buffer, which the second reading then counts.
  const before = await admin.info("memory");
  await admin.flushall("SYNC");
  const after = await admin.info("memory");
  return field(before, "used_memory") - field(after, "used_memory");
}

/** The processor time that the server has used, network handling included. */
export async function redisCpuMs(admin: Redis): Promise<number> {
  const info = await admin.info("cpu");
  return 1000 * (field(info, "used_cpu_sys") + field(info, "used_cpu_user"));
}
