import type { Socket } from "node:net";
import { Command } from "ioredis";
import { LARGE_REQUEST_BYTES, nextOrder, type Verb } from "../driver.js";

const AS_BUFFERS = { replyEncoding: null };

/** A command that knows where it went last: ioredis follows redirections and resends after a reconnect, unasked. */
export class ScriptCommand extends Command {
  socket: Socket | undefined;
  order = 0;

  /** With `scaleReads`, a Cluster client would send a read-only verb to a replica, so it is shown none. */
  constructor(
    verb: Verb,
    /** The script, and then the key by which a Cluster routes it. */
    route: string[],
    private readonly request: Buffer,
  ) {
    super(verb === "eval" ? verb : "evalsha", route, AS_BUFFERS);
  }

  override toWritable(socket: object): string | Buffer {
    // If its size is why the server closed the connection, ioredis would resend it for ever, and nothing behind it would
    // get through. Something has to be written in its place, since a reply is expected.
    if (this.socket?.destroyed && this.request.length >= LARGE_REQUEST_BYTES) {
      queueMicrotask(() => this.reject(new Error("The connection closed before Redis answered")));
      return "*1\r\n$4\r\nPING\r\n";
    }
    this.socket = socket as Socket;
    this.order = nextOrder();
    return this.request;
  }
}
