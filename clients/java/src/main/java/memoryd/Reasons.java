package memoryd;

import io.grpc.Metadata;
import io.grpc.Status;
import memoryd.v1.ErrorReason;

/** Says why a call failed. */
public final class Reasons {
  private static final Metadata.Key<String> TRAILER =
      Metadata.Key.of("x-error-reason", Metadata.ASCII_STRING_MARSHALLER);

  private Reasons() {}

  /** UNSPECIFIED where the server gave no reason, or one that is newer than this library. */
  public static ErrorReason of(Throwable failure) {
    Metadata trailers = Status.trailersFromThrowable(failure);
    String name = trailers == null ? null : trailers.get(TRAILER);
    var value = ErrorReason.getDescriptor().findValueByName("ERROR_REASON_" + name);
    return value == null ? ErrorReason.ERROR_REASON_UNSPECIFIED : ErrorReason.valueOf(value);
  }
}
