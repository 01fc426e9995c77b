import type { Status } from "nice-grpc";
import { ErrorReason, errorReasonFromJSON } from "./generated/memoryd/v1/error.js";

export const REASON_TRAILER = "x-error-reason";

/** A failed call. */
export class MemorydError extends Error {
  override readonly name = "MemorydError";
  readonly code: Status;
  /** UNSPECIFIED where the server gave none, and UNRECOGNIZED if it is newer than this package. */
  readonly reason: ErrorReason;

  constructor(code: Status, message: string, reason?: string) {
    super(message);
    this.code = code;
    this.reason = reason ? errorReasonFromJSON(`ERROR_REASON_${reason}`) : ErrorReason.UNSPECIFIED;
  }
}
