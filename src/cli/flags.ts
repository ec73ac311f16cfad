import { type Command, Option } from "commander";
import { parseDuration } from "./parsers.js";

/** What every subcommand takes. None has a default here, so that a flag left out does not hide the --config module. */
export interface SharedFlags {
  url?: string;
  prefix?: string;
  cluster?: boolean;
  sentinel?: string;
  sentinelUsername?: string;
  tlsCa?: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsServername?: string;
  /** In milliseconds. */
  timeout?: number;
  config?: string;
  offloadUrl?: string;
  json?: boolean;
}

/** Adds the shared flags. Call it after the subcommand's own, which then come first in its help. */
export function withSharedFlags(command: Command): Command {
  return command
    .option("--json", "print results as JSON, one object a line")
    .helpOption("-h, --help", "show this help")
    .optionsGroup("Connection:")
    .option("--url <url>", "redis://[user:password@]host[:port][/db], or rediss:// for TLS (default: $REDIS_URL)")
    .option("--prefix <prefix>", 'the saver\'s key prefix (default: "langgraph")')
    .option("--config <module>", "a module that exports a serde and other options")
    .option(
      "--offload-url <url>",
      "where offloaded threads are: file:///path or s3://bucket/path (default: $OFFLOAD_URL)",
    )
    .option("--timeout <duration>", "limit on each call to Redis (default: 10s)", parseDuration)
    .addOption(new Option("--cluster", "the URL names Cluster nodes: host:port,host:port").conflicts("sentinel"))
    .option("--sentinel <name>", "the URL names Sentinels that watch this primary")
    .option("--sentinel-username <user>", "the Sentinels' own user; their password is $REDIS_SENTINEL_PASSWORD")
    .option("--tls-ca <file>", "trust this certificate authority; any --tls flag turns TLS on")
    .option("--tls-cert <file>", "present this client certificate")
    .option("--tls-key <file>", "the client certificate's key")
    .option("--tls-servername <name>", "the name on the server's certificate");
}
