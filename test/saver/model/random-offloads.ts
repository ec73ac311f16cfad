import { MapStore } from "../../offload/objects.js";
import { type Random, seededRandom } from "../../support/seeded-random.js";

/** Few enough that maintenance, which starts again after each, always gets through. */
const PER_ACTION = 3;

/** Offloads a thread between actions, and just before any call that a saver makes to Redis, in a turn or a prune alike. */
export class RandomOffloads {
  readonly store = new MapStore();
  /** How many offloads succeeded in the middle of something. */
  midway = 0;
  readonly #random: Random;
  readonly #racing: Promise<unknown>[] = [];
  #threadId: string;
  #left = 0;

  constructor(
    seed: string,
    private readonly open: (options: object) => any,
  ) {
    this.#random = seededRandom(`offloads ${seed}`);
  }

  /** Lets an offload get ahead of a request. */
  readonly beforeRequest = async () => {
    if (this.#left === 0 || !this.#random.chance(0.1)) return;
    this.#left--;
    const offloading = this.#offload().then((done) => void (done && this.midway++));
    this.#racing.push(offloading);
    // One that is not waited for races the request instead.
    if (this.#random.chance(0.7)) await offloading;
  };

  async beforeAction(threadId: string) {
    await this.settle();
    [this.#threadId, this.#left] = [threadId, PER_ACTION];
    if (this.#random.chance(0.4)) await this.#offload();
  }

  async settle() {
    this.#left = 0;
    await Promise.all(this.#racing.splice(0));
  }

  /** The offloading process has no serde. */
  async #offload(): Promise<boolean> {
    try {
      return (await this.open({ offload: { url: this.store } }).offload(this.#threadId)).offloaded;
    } catch (error) {
      if (!["THREAD_BUSY", "THREAD_NOT_FOUND"].includes(error.code)) throw error;
      return false;
    }
  }
}
