import * as grpc from "@grpc/grpc-js";
import { createClientFactory, Metadata, type TsProtoServiceDefinition } from "nice-grpc";
import { checkFields, checking } from "./fields.js";
import * as pb from "./generated/index.memoryd.v1.js";
import { FIRST_PAUSE_MS, LONGEST_PAUSE_MS, retrying } from "./retry.js";
import { type Link, type Memories, type Upserted, type UpsertOptions, upsert } from "./upsert.js";

export interface ClientOptions {
  /** HOST:PORT. 127.0.0.1:50051 unless given. */
  address?: string;
  /** Sent as x-tenant-id. */
  tenant?: string;
  /** Sent as a bearer token. */
  apiKey?: string;
  /** `true` trusts Node's roots. For others, pass `ChannelCredentials.createSsl(pem)`. */
  tls?: boolean | grpc.ChannelCredentials;
  /** How long to retry while the server is unavailable. 10 seconds unless given. */
  retryForMs?: number;
}

const CHANNEL_OPTIONS = {
  // gRPC's own backoff grows to two minutes, long after a restarted server is back.
  "grpc.initial_reconnect_backoff_ms": FIRST_PAUSE_MS,
  "grpc.max_reconnect_backoff_ms": LONGEST_PAUSE_MS,
  // Finds a dead peer during a call with no deadline. Servers allow a ping in five minutes.
  "grpc.keepalive_time_ms": 360_000,
};

/** A stub for each service, on one connection, which the first call opens. */
export class Client {
  readonly admin: pb.AdminServiceClient;
  readonly artifact: pb.ArtifactServiceClient;
  readonly graph: pb.GraphServiceClient;
  readonly history: pb.HistoryServiceClient;
  readonly memory: pb.MemoryServiceClient;
  readonly snapshot: pb.SnapshotServiceClient;
  readonly upkeep: pb.UpkeepServiceClient;
  readonly operator: pb.OperatorServiceClient;
  readonly usage: pb.UsageServiceClient;
  readonly #link: Link;

  constructor(options: ClientOptions = {}) {
    const { address, tenant, apiKey, tls, retryForMs = 10_000 } = options;
    checkFields(options, { address, tenant, apiKey, tls, retryForMs }, "the options");
    const credentials =
      tls === true ? grpc.credentials.createSsl() : tls || grpc.credentials.createInsecure();
    const raw = new grpc.Client(address || "127.0.0.1:50051", credentials, CHANNEL_OPTIONS);
    const headers: Record<string, string> = {};
    if (tenant) headers["x-tenant-id"] = tenant;
    if (apiKey) headers.authorization = `Bearer ${apiKey}`;
    this.#link = { raw, headers, retryForMs };

    const factory = createClientFactory().use(async function* (call, options) {
      const metadata = Metadata(headers);
      for (const [name, values] of options.metadata ?? []) metadata.set(name, values);
      return yield* call.next(call.request, { ...options, metadata });
    });
    const stub = <Service extends TsProtoServiceDefinition>(service: Service) =>
      factory
        .use(retrying(service, retryForMs))
        .use(checking(service))
        .create(service, raw.getChannel() as grpc.Channel);
    this.admin = stub(pb.AdminServiceDefinition);
    this.artifact = stub(pb.ArtifactServiceDefinition);
    this.graph = stub(pb.GraphServiceDefinition);
    this.history = stub(pb.HistoryServiceDefinition);
    this.memory = stub(pb.MemoryServiceDefinition);
    this.snapshot = stub(pb.SnapshotServiceDefinition);
    this.upkeep = stub(pb.UpkeepServiceDefinition);
    this.operator = stub(pb.OperatorServiceDefinition);
    this.usage = stub(pb.UsageServiceDefinition);
  }

  /**
   * Stores any number of memories in atomic batches. After a lost connection it sends the
   * unacknowledged ones again, and each is applied once.
   */
  upsert(memories: Memories, options: UpsertOptions = {}): Promise<Upserted> {
    return upsert(this.#link, memories, options);
  }

  close(): void {
    this.#link.raw.close();
  }
}
