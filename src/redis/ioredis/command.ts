import type { Socket } from "node:net";
import { Command } from "ioredis";
import { type Argument, byteLength, LARGE_REQUEST_BYTES, nextOrder, type Verb } from "../driver.js";

const AS_BUFFERS = { replyEncoding: null };

/** A command that knows where it went last: ioredis follows redirections and resends after a reconnect, unasked. */
export class ScriptCommand extends Command {
  socket: Socket | undefined;
  order = 0;

  constructor(
    private readonly verb: Verb,
    args: Argument[],
  ) {
    super(verb === "eval_ro" ? "eval" : verb === "evalsha_ro" ? "evalsha" : verb, args, AS_BUFFERS);
  }

  override toWritable(socket: object): string | Buffer {
    // If its size is why the server closed the connection, ioredis would resend it for ever, and nothing behind it would
    // get through. Something has to be written in its place, since a reply is expected.
    if (this.socket?.destroyed && byteLength(this.args) >= LARGE_REQUEST_BYTES) {
      queueMicrotask(() => this.reject(new Error("The connection closed before Redis answered")));
      return "*1\r\n$4\r\nPING\r\n";
    }
    this.socket = socket as Socket;
    this.order = nextOrder();
    // A Cluster client routes by name, and with `scaleReads` it would send a read-only verb to a replica.
    const { name } = this;
    this.name = this.verb;
    const request = super.toWritable(socket);
    this.name = name;
    return request;
  }
}
