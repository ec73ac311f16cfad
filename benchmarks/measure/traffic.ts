import { Socket } from "node:net";

export interface Traffic {
  roundTrips: number;
  bytesSent: number;
  bytesReceived: number;
}

/**
 * Counts this process's network traffic from now on, at the socket, so that every client library is counted alike and
 * no proxy disturbs the timing. A round trip begins with each write that follows a reply: commands sent together, or
 * before the answer to the first, share one.
 */
export function watchTraffic(): () => Traffic {
  const readAtLastWrite = new Map<Socket, number>();
  let roundTrips = 0;

  const { connect } = Socket.prototype as { connect: (this: Socket, ...args: unknown[]) => Socket };
  Socket.prototype.connect = function (this: Socket, ...args: unknown[]) {
    readAtLastWrite.set(this, -1);
    return connect.apply(this, args);
  };
  const { write } = Socket.prototype as { write: (this: Socket, ...args: unknown[]) => boolean };
  Socket.prototype.write = function (this: Socket, ...args: unknown[]) {
    if (readAtLastWrite.has(this) && readAtLastWrite.get(this) !== this.bytesRead) {
      readAtLastWrite.set(this, this.bytesRead);
      roundTrips++;
    }
    return write.apply(this, args);
  };

  const total = (count: (socket: Socket) => number) =>
    [...readAtLastWrite.keys()].reduce((sum, s) => sum + count(s), 0);
  return () => ({
    roundTrips,
    bytesSent: total((socket) => socket.bytesWritten),
    bytesReceived: total((socket) => socket.bytesRead),
  });
}
