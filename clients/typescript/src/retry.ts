import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import {
  ClientError,
  type ClientMiddleware,
  type Metadata,
  Status,
  type TsProtoServiceDefinition,
} from "nice-grpc";
import { MemorydError, REASON_TRAILER } from "./errors.js";
import { ErrorReason } from "./generated/memoryd/v1/error.js";

export const FIRST_PAUSE_MS = 50;
export const LONGEST_PAUSE_MS = 1000;

/** A run of failures, under the retry policy that the clients of all languages share. */
export class Outage {
  readonly #retryForMs: number;
  #end: number | undefined;
  #pause = FIRST_PAUSE_MS;

  constructor(retryForMs: number) {
    this.#retryForMs = retryForMs;
  }

  async pauseOrThrow(failure: unknown, signal?: AbortSignal): Promise<void> {
    this.#end ??= performance.now() + this.#retryForMs;
    const pause = this.#pause * (0.5 + Math.random() / 2);
    const mayPass =
      failure instanceof MemorydError &&
      (failure.code === Status.UNAVAILABLE ||
        failure.reason === ErrorReason.TOO_MANY_STREAMS ||
        failure.reason === ErrorReason.RATE_LIMITED);
    if (!mayPass || performance.now() + pause >= this.#end) throw failure;
    this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE_MS);
    await setTimeout(pause, undefined, { signal });
  }
}

/**
 * Types each failure, and retries a call with one request until its first response, after which
 * a repeat would deliver some twice. A write gets a request id, which makes that safe.
 */
export function retrying(service: TsProtoServiceDefinition, retryForMs: number): ClientMiddleware {
  const writes = Object.values(service.methods)
    .filter((each) => !each.requestStream)
    .filter((each) => "requestId" in each.requestType.decode(new Uint8Array()))
    .map((each) => `/${service.fullName}/${each.name}`);

  return async function* (call, options) {
    let request = call.request as { requestId?: string };
    if (writes.includes(call.method.path) && !request.requestId) {
      request = { ...request, requestId: randomUUID() };
    }
    const outage = new Outage(retryForMs);
    let repeatable = !call.requestStream;
    for (;;) {
      let reason: string | undefined;
      const onTrailer = (trailer: Metadata) => {
        reason = trailer.get(REASON_TRAILER);
        options.onTrailer?.(trailer);
      };
      try {
        const responses = call.next(request as never, { ...options, onTrailer });
        if (!call.responseStream) return yield* responses;
        for await (const response of responses) {
          repeatable = false;
          yield response;
        }
        return;
      } catch (error) {
        if (!(error instanceof ClientError)) throw error;
        const failure = new MemorydError(error.code, error.details, reason);
        if (!repeatable) throw failure;
        await outage.pauseOrThrow(failure, options.signal);
      }
    }
  };
}
