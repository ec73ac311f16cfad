// Another server of the same application. All that it shares with the first is Redis.
import { RedisDeltaSaver } from "langgraph-redis-delta";
import { Prose } from "../../benchmarks/workloads/prose.js";
import { archivist, question, THREAD } from "./agent.js";

const saver = await RedisDeltaSaver.fromUrl(process.argv[2]!);
const agent = archivist(saver, new Prose(5_000_000));

const start = performance.now();
const { values } = await agent.graph.getState(THREAD);
console.log(
  `   Process ${process.pid} loaded ${values.messages.length} messages in ${Math.round(performance.now() - start)} ms.`,
);

const { messages } = await agent.invoke(question("Where were we?"), THREAD);
console.log(`   After its turn the thread has ${messages.length}.`);
await saver.end();
