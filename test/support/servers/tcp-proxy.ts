import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/**
 * What becomes of a chunk from the client. `drop reply` delivers it and cuts the connection when Redis answers; `cut`
 * delivers only its first half; `swallow` leaves the connection open and deaf from then on.
 */
export type Fate = "pass" | "drop reply" | "cut" | "swallow";

/** A loopback proxy to a loopback `port`. Set `fate` to make it fail. */
export async function startProxy(port: number) {
  const sockets = new Set<Socket>();
  const deafen = new Set<() => void>();
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port: proxy.target, host: "127.0.0.1", noDelay: true });
    let fate: Fate = "pass";
    let isOwed = false;
    deafen.add(() => (fate = "swallow"));
    for (const socket of [client, upstream]) {
      sockets.add(socket);
      socket.on("error", () => {});
      socket.on("close", () => {
        sockets.delete(socket);
        client.destroy();
        upstream.destroy();
      });
    }
    client.on("data", (chunk: Buffer) => {
      isOwed = true;
      if (fate === "pass") proxy.seen[(fate = proxy.fate(chunk))]++;
      if (fate === "cut") upstream.end(chunk.subarray(0, chunk.length >> 1));
      else if (fate !== "swallow") upstream.write(chunk);
    });
    upstream.on("data", (chunk) => {
      if (isOwed) proxy.roundTrips++;
      isOwed = false;
      if (fate === "drop reply") client.resetAndDestroy();
      else if (fate === "pass") client.write(chunk);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const own = (server.address() as AddressInfo).port;
  const proxy = {
    port: own,
    url: `redis://127.0.0.1:${own}`,
    /** Where new connections go. Those that exist stay where they are, as when a DNS name is changed. */
    target: port,
    /** Makes the connections that exist deaf, as a firewall does that has forgotten them. */
    forget: () => deafen.forEach((one) => one()),
    fate: (_chunk: Buffer): Fate => "pass",
    seen: { pass: 0, "drop reply": 0, cut: 0, swallow: 0 },
    /** How often the server has begun to answer after a client spoke. */
    roundTrips: 0,
    async stop() {
      for (const socket of sockets) socket.destroy();
      await once(server.close(), "close");
    },
  };
  return proxy;
}
