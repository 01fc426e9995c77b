import { randomUUID } from "node:crypto";
import { on } from "node:events";
import * as grpc from "@grpc/grpc-js";
import { Status } from "nice-grpc";
import { MemorydError, REASON_TRAILER } from "./errors.js";
import { checked, checkFields } from "./fields.js";
import * as pb from "./generated/index.memoryd.v1.js";
import { Outage } from "./retry.js";

const BATCH_BYTES = 2 << 20;
// Leaves room in a request for the memory that fills the batch.
const LARGEST_BATCH_BYTES = 30 << 20;
// Keeps a batch of tiny memories far below the server's limit on items.
const LEAST_BYTES = 512;
// Embedding is slow, so text fills a batch sooner, and its acknowledgement still comes in time.
const UNEMBEDDED_WEIGHT = 16;
const BATCHES_IN_FLIGHT = 4;

export type Memories = Iterable<Partial<pb.Memory>> | AsyncIterable<Partial<pb.Memory>>;

export interface UpsertOptions extends Partial<Omit<pb.UpsertRequest, "memories" | "requestId">> {
  /** 2 MiB unless given. */
  batchBytes?: number;
  /** Told of each durable batch, in order, with its first memory's place in the input. */
  onBatch?: (start: number, ack: pb.UpsertResponse) => void | Promise<void>;
  signal?: AbortSignal;
}

export interface Upserted {
  /** Leaves out rejected memories and duplicates. */
  count: number;
  duplicateCount: number;
  revision: bigint;
  /** With the memories' places in the input. */
  rejections: pb.Rejection[];
}

export interface Link {
  raw: grpc.Client;
  headers: Record<string, string>;
  retryForMs: number;
}

export async function upsert(
  link: Link,
  memories: Memories,
  options: UpsertOptions,
): Promise<Upserted> {
  const { batchBytes, onBatch, signal } = options;
  const { memories: _, requestId: __, ...settings } = pb.UpsertRequest.fromPartial(options);
  checkFields(options, { ...settings, batchBytes, onBatch, signal }, "the options");
  const pipeline = new Pipeline(link, options);
  let sourceFailure: { error: unknown } | undefined;
  // Batches in flight are answered first, so that the caller knows which of them took effect.
  async function* untilFailure() {
    try {
      yield* batches(memories, options);
    } catch (error) {
      sourceFailure = { error };
    }
  }
  try {
    for await (const batch of untilFailure()) await pipeline.send(batch);
    await pipeline.finish();
  } finally {
    pipeline.close();
  }
  if (sourceFailure) throw sourceFailure.error;
  return pipeline.done;
}

/** An encoded request is only its fields one after another, so each memory is encoded once. */
async function* batches(memories: Memories, options: UpsertOptions): AsyncGenerator<Buffer> {
  const limit = Math.min(options.batchBytes ?? BATCH_BYTES, LARGEST_BATCH_BYTES);
  const empty = pb.UpsertRequest.fromPartial({});
  const settings = pb.UpsertRequest.fromPartial(options);
  const encode = (part: pb.UpsertRequest) => pb.UpsertRequest.encode(part).finish();
  let parts: Uint8Array[] = [];
  let weight = 0;
  let firstIndex = 0;
  const seal = () =>
    Buffer.concat([...parts, encode({ ...settings, firstIndex, requestId: randomUUID() })]);
  for await (const memory of memories) {
    const whole = checked(pb.Memory, memory, `memories[${firstIndex + parts.length}]`);
    const part = encode({ ...empty, memories: [whole] });
    parts.push(part);
    weight += Math.max(LEAST_BYTES, part.length * (memory.vector?.length ? 1 : UNEMBEDDED_WEIGHT));
    if (weight >= limit) {
      yield seal();
      [parts, weight, firstIndex] = [[], 0, firstIndex + parts.length];
    }
  }
  if (parts.length) yield seal();
}

interface Stream {
  call: grpc.ClientDuplexStream<Buffer, pb.UpsertResponse>;
  acks: AsyncIterator<pb.UpsertResponse[]>;
}

/** Keeps a few batches in flight, on one stream after another. */
class Pipeline {
  readonly done: Upserted = { count: 0, duplicateCount: 0, revision: 0n, rejections: [] };
  readonly #link: Link;
  readonly #options: UpsertOptions;
  readonly #unanswered: Buffer[] = [];
  #stream: Stream | undefined;

  constructor(link: Link, options: UpsertOptions) {
    this.#link = link;
    this.#options = options;
  }

  async send(batch: Buffer): Promise<void> {
    this.#stream ??= this.#open();
    this.#unanswered.push(batch);
    this.#stream.call.write(batch);
    if (this.#unanswered.length === BATCHES_IN_FLIGHT) await this.#settle();
  }

  async finish(): Promise<void> {
    while (this.#unanswered.length) await this.#settle();
    // Without this, the server would see a cancelled call. No failure can undo the answers.
    this.#stream?.call.end();
    await this.#stream?.acks.next().catch(() => {});
  }

  close(): void {
    void this.#stream?.acks.return?.();
    this.#stream?.call.cancel();
    this.#stream = undefined;
  }

  async #settle(): Promise<void> {
    const outage = new Outage(this.#link.retryForMs);
    let ack: pb.UpsertResponse | undefined;
    while (!ack) {
      try {
        ack = await this.#receive();
      } catch (failure) {
        this.close();
        await outage.pauseOrThrow(failure, this.#options.signal);
      }
    }
    this.#unanswered.shift();
    const start = this.done.count + this.done.duplicateCount + this.done.rejections.length;
    this.done.count += ack.ids.length - ack.rejections.length - ack.duplicates.length;
    this.done.duplicateCount += ack.duplicates.length;
    this.done.revision = ack.revision;
    for (const each of ack.rejections) {
      this.done.rejections.push({ ...each, index: start + each.index });
    }
    await this.#options.onBatch?.(start, ack);
  }

  async #receive(): Promise<pb.UpsertResponse> {
    this.#stream ??= this.#open();
    const next = await this.#stream.acks.next().catch((error: grpc.ServiceError) => {
      if (!error.metadata) throw error;
      const [reason] = error.metadata.get(REASON_TRAILER);
      throw new MemorydError(error.code as number, error.details, reason?.toString());
    });
    if (next.done) {
      throw new MemorydError(Status.INTERNAL, "the server ended the call without answering");
    }
    return next.value[0];
  }

  #open(): Stream {
    const { signal } = this.#options;
    signal?.throwIfAborted();
    const metadata = new grpc.Metadata();
    for (const [name, value] of Object.entries(this.#link.headers)) metadata.set(name, value);
    const call = this.#link.raw.makeBidiStreamRequest(
      "/memoryd.v1.MemoryService/Upsert",
      (batch: Buffer) => batch,
      (bytes) => pb.UpsertResponse.decode(bytes),
      metadata,
    );
    // Cancelling emits an error, which with no listener would end the process.
    call.on("error", () => {});
    // Iterating the call itself would drop the acknowledgements that came just before a failure.
    const acks = on(call, "data", { close: ["end"], signal });
    for (const batch of this.#unanswered) call.write(batch);
    return { call, acks };
  }
}
