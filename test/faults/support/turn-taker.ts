// A process that takes turns on the threads it is told to, and reports each write that was acknowledged.
import { RedisDeltaSaver } from "../../../src/index.js";
import { reportAcks, takeTurn } from "./workload.js";

const saver = await RedisDeltaSaver.fromUrl(process.argv[2], { timeoutMs: 60_000 });
reportAcks(saver, (ack) => process.send({ ack }));

process.on("message", ({ threadId, label, lock, hang, from, durability }) => {
  const turn = async () => {
    await takeTurn(saver, threadId, label, from, durability);
    if (!hang) return;
    process.send({ label });
    await new Promise(() => {});
  };
  (lock ? saver.withLock(threadId, turn, lock) : turn()).then(
    () => process.send({ label }),
    (error) => process.send({ label, code: error.code, error: error.stack }),
  );
});
process.on("disconnect", () => void saver.end());
process.send({ label: "started" });
