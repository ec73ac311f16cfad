import { crc32 } from "node:zlib";
import { type ObjectId, oldPathOf, parseName, shardOf, threadPart } from "./object-name.js";
import type { GuardedStore } from "./object-store.js";

/** What one request to S3 lists. */
const PAGE = 1000;
const OLD_SHARDS = Array.from({ length: 256 }, (_, shard) => shard.toString(16).padStart(2, "0"));

const placeOf = (part: string, shard: string): number => crc32(part) * OLD_SHARDS.length + parseInt(shard, 16);

/** Finds a thread's objects in the store, whether Redis knows them or not. */
export class Finder {
  /**
   * The name of an object of version 1 cannot be told from its thread, so the whole folder must be listed. No more of
   * them are made, so a long listing is done once, and kept as the shards that each thread may be in.
   */
  private readonly oldPlaces = new Map<string, Promise<Set<number>>>();

  constructor(private readonly objects: GuardedStore) {}

  async find(folder: string, threadId: string): Promise<ObjectId[]> {
    const part = threadPart(threadId);
    const inOldShards = async (): Promise<ObjectId[]> => {
      const places = await this.placesIn(folder);
      const shards = OLD_SHARDS.filter((shard) => places.has(placeOf(part, shard)));
      return (await Promise.all(shards.map((shard) => this.under(`${oldPathOf(folder)}${shard}/`, part)))).flat();
    };
    return (await Promise.all([this.under(shardOf(folder, threadId), part), inOldShards()])).flat();
  }

  private async under(path: string, part: string): Promise<ObjectId[]> {
    const found: ObjectId[] = [];
    for await (const name of this.objects.list(path)) {
      const named = parseName(name);
      if (named?.part === part) found.push(named.object);
    }
    return found;
  }

  private placesIn(folder: string): Promise<Set<number>> {
    const list = async (): Promise<Set<number>> => {
      const places = new Set<number>();
      for await (const name of this.objects.list(oldPathOf(folder))) {
        const named = parseName(name);
        if (named) places.add(placeOf(named.part, named.object.maker.slice(0, 2)));
      }
      return places;
    };
    const known = this.oldPlaces.get(folder);
    if (known) return known;
    const listing = list();
    const forget = (): boolean => this.oldPlaces.delete(folder);
    listing.then(({ size }) => size <= PAGE && forget(), forget);
    this.oldPlaces.set(folder, listing);
    return listing;
  }
}
