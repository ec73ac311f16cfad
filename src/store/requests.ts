// Checks the operations of a batch, and copies what they say, before anything is sent.
import * as checkpoint from "@langchain/langgraph-checkpoint";
import { quote, RedisDeltaError } from "../errors.js";
import { optionalExport } from "../langgraph.js";
import { parseOptions, toMs } from "../options.js";
import { compileFilter } from "./filter.js";
import { type Address, addressOf } from "./layout.js";
import type { NamespaceQuery } from "./namespaces.js";
import { ORDERS, putOptions, type StoreOrder, type StorePutOptions, type StoreSettings } from "./options.js";
import type { SearchQuery } from "./search.js";

export interface GetRequest {
  readonly kind: "get";
  readonly address: Address;
  readonly renew: boolean;
}

export interface PutRequest {
  readonly kind: "put";
  readonly address: Address;
  /** Still the caller's own object. */
  readonly value: unknown;
  /** The paths in the value whose texts are embedded. */
  readonly fields: readonly string[];
  readonly ttlMs: number;
}

export type WriteRequest = PutRequest | { readonly kind: "delete"; readonly address: Address };
export type ReadRequest = GetRequest | SearchQuery | NamespaceQuery;
export type Request = ReadRequest | WriteRequest;

type Fields = Record<string, unknown>;
type Validate = (namespace: string[], rules: { allowEmpty: boolean; allowReservedRoot: boolean }) => void;

/** The installed LangGraph's rule for labels, which `InMemoryStore` applies to a batch too. Version 1.0 has none. */
const validateNamespace = optionalExport<Validate>(checkpoint, "validateNamespace");

const invalid = (problem: string): RedisDeltaError => new RedisDeltaError("INVALID_ARGUMENT", problem);

function labelsOf(namespace: unknown): string[] {
  const labels: unknown[] | undefined = Array.isArray(namespace) ? Array.from(namespace) : undefined;
  if (labels?.every((label) => typeof label === "string")) return labels;
  throw new checkpoint.InvalidNamespaceError("A namespace must be an array of strings.");
}

function countOf(name: string, count: unknown, otherwise: number): number {
  if (count == null) return otherwise;
  if (typeof count === "number" && count >= 0 && (Number.isInteger(count) || count === Infinity)) return count;
  throw invalid(`${name} must be a whole number, 0 or more.`);
}

export class Requests {
  readonly defaultTtlMs: number;
  private readonly renews: boolean;

  constructor(private readonly settings: StoreSettings) {
    this.defaultTtlMs = toMs(settings.defaultTTL ?? settings.ttl?.defaultTTL);
    this.renews = settings.refreshOnRead ?? settings.ttl?.refreshOnRead ?? false;
  }

  parse(operation: unknown): Request {
    const fields = (typeof operation === "object" ? (operation ?? {}) : {}) as Fields;
    if ("namespacePrefix" in fields) return this.search(fields);
    if (!("namespace" in fields)) {
      if (["matchConditions", "maxDepth", "limit", "offset"].some((name) => name in fields)) return this.list(fields);
      throw invalid("An operation of a batch must be a get, a put, a search or a listing of namespaces.");
    }
    const address = this.address(this.namespace(fields.namespace, false), fields.key);
    if (!("value" in fields)) return { kind: "get", address, renew: this.renew(fields) };
    return fields.value === null ? { kind: "delete", address } : this.put(address, fields);
  }

  /** Any text is a label here, so that what another version of LangGraph allowed can still be copied and erased. */
  labels(namespace: unknown): string[] {
    const labels = labelsOf(namespace);
    const length = labels.reduce((sum, label) => sum + label.length, 0);
    this.assertShort("A namespace", Math.max(length, labels.length));
    return labels;
  }

  address(namespace: readonly string[], key: unknown): Address {
    if (namespace.length === 0) throw new checkpoint.InvalidNamespaceError("Namespace cannot be empty.");
    if (typeof key !== "string") throw invalid(`An item's key must be a string, not ${typeof key}.`);
    this.assertShort("An item's key", key.length);
    return addressOf(namespace, key);
  }

  put(address: Address, { value, index: third, ttl: beside }: Fields): PutRequest {
    if (value === undefined || typeof value === "function" || typeof value === "symbol") {
      throw invalid(`An item's value cannot be ${typeof value}. To remove the item, use delete().`);
    }
    // The official Redis store takes its options where `BaseStore` takes `index`.
    const isOptions = typeof third === "object" && third !== null && !Array.isArray(third);
    const given = isOptions ? { ttl: beside, ...third } : { index: third, ttl: beside };
    const isPlain = third === undefined && beside === undefined;
    const { index, ttl }: StorePutOptions = isPlain ? {} : parseOptions(putOptions, given, "put");
    const config = this.settings.index;
    const fields = config && index !== false ? (Array.isArray(index) ? index : config.fields) : [];
    return { kind: "put", address, value, fields, ttlMs: ttl === undefined ? this.defaultTtlMs : toMs(ttl ?? 0) };
  }

  private namespace(namespace: unknown, allowEmpty: boolean): string[] {
    const labels = this.labels(namespace);
    validateNamespace?.(labels, { allowEmpty, allowReservedRoot: true });
    return labels;
  }

  private renew({ refreshTTL }: Fields): boolean {
    return Boolean(refreshTTL ?? this.renews);
  }

  private search(fields: Fields): SearchQuery {
    const query = fields.query ?? undefined;
    const threshold = fields.similarityThreshold ?? this.settings.index?.similarityThreshold;
    if (query !== undefined && typeof query !== "string") throw invalid("A query must be a string.");
    if (threshold !== undefined && (typeof threshold !== "number" || Number.isNaN(threshold))) {
      throw invalid("similarityThreshold must be a number.");
    }
    const ranksBy = this.settings.index && query?.trim() ? query : undefined;
    return {
      kind: "search",
      prefix: this.namespace(fields.namespacePrefix, true),
      filter: compileFilter(fields.filter, this.settings.limits.maxDepth),
      query: ranksBy,
      order: this.order(fields.order, ranksBy),
      threshold,
      limit: countOf("limit", fields.limit, 10),
      offset: countOf("offset", fields.offset, 0),
      renew: this.renew(fields),
    };
  }

  private order(given: unknown, query: string | undefined): StoreOrder {
    if (given == null) return this.settings.order;
    const order = ORDERS.find((one) => one === given);
    if (!order) throw invalid(`order must be one of ${ORDERS.map(quote).join(", ")}.`);
    if (query) throw invalid("A search with a query goes by score. Leave out either the query or the order.");
    return order;
  }

  private list({ matchConditions, maxDepth, limit, offset }: Fields): NamespaceQuery {
    const given = matchConditions ?? [];
    if (!Array.isArray(given)) throw invalid("matchConditions must be an array.");
    const conditions = given.map((condition: Fields | undefined): checkpoint.MatchCondition => {
      const matchType = condition?.matchType;
      if (matchType === "prefix" || matchType === "suffix") return { matchType, path: this.labels(condition?.path) };
      throw invalid(`A matchType must be "prefix" or "suffix", not ${quote(String(matchType))}.`);
    });
    return {
      kind: "listNamespaces",
      conditions,
      maxDepth: countOf("maxDepth", maxDepth, Infinity),
      limit: countOf("limit", limit, Infinity),
      offset: countOf("offset", offset, 0),
    };
  }

  private assertShort(what: string, length: number): void {
    const { maxIdLength } = this.settings.limits;
    if (length <= maxIdLength) return;
    const problem = `${what} has ${length} characters, over the limit of ${maxIdLength}`;
    throw new RedisDeltaError("LIMIT_EXCEEDED", `${problem}. Shorten it, or raise limits.maxIdLength.`);
  }
}
