import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import type { Flavor } from "../test/support/servers/redis-server.js";
import { JobProcess } from "./measure/job-process.js";
import { medians } from "./measure/sampling.js";
import { Turnstile } from "./measure/turnstile.js";
import { CONTENDERS, isPeer, type SaverName } from "./savers/contenders.js";
import type { Bench, Given, Job } from "./section.js";
import { type Server, startServer, WHY_MISSING } from "./servers.js";

const HERE = fileURLToPath(new URL(".", import.meta.url));
const RUNS = 5;
const PROFILES = `${HERE}results/profiles`;

export interface RunnerOptions {
  full: boolean;
  /** Multiplies every size. */
  scale: number;
  savers: SaverName[];
  server?: Flavor | undefined;
  profile?: boolean | undefined;
}

/** Two folders below the repository's root, as test/support is, so that the helpers bundled from there still find it. */
function programOf(section: string): string {
  return `${HERE}.build/${section}.mjs`;
}

/** Jobs run on plain Node and import the built package: a TypeScript loader would add work of its own to each turn. */
export async function compileJobs(section: string): Promise<void> {
  const contents = `
    import * as jobs from "./sections/${section}.js";
    import { serveJobs } from "./measure/serve-jobs.js";
    serveJobs(jobs);`;
  await build({
    stdin: { contents, resolveDir: HERE },
    outfile: programOf(section),
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
  });
}

/** Runs one section's jobs, each in a new process against a new server. One that fails is noted, and the rest still run. */
export class Runner implements Bench {
  failed = false;
  readonly full: boolean;
  /** What was left out or failed, and why. */
  readonly notes = new Set<string>();
  readonly #section: string;
  readonly #options: RunnerOptions;
  #started = 0;

  constructor(section: string, options: RunnerOptions) {
    this.full = options.full;
    this.#section = section;
    this.#options = options;
  }

  size(atFullScale: number): number {
    return Math.max(2, Math.round(atFullScale * this.#options.scale));
  }

  budgetMs(seconds: number): number {
    return seconds * Math.min(this.#options.scale, 1) * (this.full ? 1000 : 500);
  }

  async run<Input, Output>(
    job: Job<Input, Output>,
    saver: SaverName,
    input: Given<Input>,
    turnstile = new Turnstile(),
  ): Promise<Output | undefined> {
    let leave = await turnstile.enter();
    const waitForTurn = async () => {
      leave();
      leave = await turnstile.enter();
    };
    const server = await this.#serverFor(saver);
    if (!server) return void leave();

    const title = `${this.#section} ${++this.#started}: ${saver}`;
    const profile = [
      `--cpu-prof`,
      `--cpu-prof-dir=${PROFILES}`,
      `--cpu-prof-name=${title.replace(/\W+/g, "-")}.cpuprofile`,
    ];
    const child = new JobProcess(programOf(this.#section), this.#options.profile ? profile : [], waitForTurn);
    try {
      const result = await child.run<Output>(job.name, { ...input, saver, url: server.url ?? "" });
      console.error(`${(performance.now() / 1000).toFixed(0).padStart(6)} s  ${title}`);
      return result;
    } catch (error) {
      this.failed = true;
      this.notes.add(`FAILED ${title}: ${(error as Error).message}.`);
      console.error(`  FAILED  ${title}`);
      return undefined;
    } finally {
      await child.close();
      await server.stop?.();
      leave();
    }
  }

  /** PostgreSQL and a peer's garbage collector go on working when they are not asked to, so peers come after the others. */
  async inTurns<Input, Output>(
    job: Job<Input, Output>,
    savers: SaverName[],
    inputFor: (saver: SaverName) => Given<Input>,
  ): Promise<{ saver: SaverName; result: Output }[]> {
    const turnstile = new Turnstile();
    const results = new Map<SaverName, Output | undefined>();
    const run = async (saver: SaverName) => results.set(saver, await this.run(job, saver, inputFor(saver), turnstile));
    await Promise.all(savers.filter((saver) => !isPeer(saver)).map(run));
    for (const saver of savers) if (!results.has(saver)) await run(saver);
    return savers.flatMap((saver) => {
      const result = results.get(saver);
      return result === undefined ? [] : [{ saver, result }];
    });
  }

  async inRuns<Input, Output>(
    job: Job<Input, Output>,
    savers: SaverName[],
    inputFor: (saver: SaverName) => Given<Input>,
  ): Promise<{ saver: SaverName; result: Output }[]> {
    const first = await this.inTurns(job, savers, inputFor);
    const [all, repeated] = [[...first], savers.filter((saver) => !isPeer(saver))];
    const runs = this.full ? Math.min(RUNS, this.size(RUNS)) : 1;
    for (let run = 1; run < runs; run++) all.push(...(await this.inTurns(job, repeated, inputFor)));
    return first.map(({ saver }) => ({
      saver,
      result: medians(all.filter((row) => row.saver === saver).map(({ result }) => result)),
    }));
  }

  async #serverFor(saver: SaverName): Promise<Server | undefined> {
    if (!this.#options.savers.includes(saver)) return undefined;
    const { backend } = CONTENDERS[saver];
    const server = await startServer(backend, this.#options.server);
    if (!server) this.notes.add(WHY_MISSING[backend]!);
    return server;
  }
}
