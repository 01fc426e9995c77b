package memoryd;

import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.Deadline;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.time.Duration;
import java.util.OptionalLong;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import memoryd.v1.ErrorReason;

/** The policy that the clients of all languages share. */
record RetryPolicy(ManagedChannel connection, Duration retryFor) implements ClientInterceptor {
  private static final long FIRST_PAUSE_MS = 50;
  private static final long LONGEST_PAUSE_MS = 1000;

  @Override
  public <Q, R> ClientCall<Q, R> interceptCall(
      MethodDescriptor<Q, R> method, CallOptions options, Channel next) {
    return method.getType().clientSendsOneMessage()
        ? new RepeatableCall<>(() -> next.newCall(method, options), outage(options.getDeadline()))
        : next.newCall(method, options);
  }

  Outage outage(Deadline deadline) {
    return new Outage(deadline);
  }

  /** A run of failures, retried with jittered backoff. */
  final class Outage {
    private final Deadline deadline;
    private Deadline end;
    private long longest = FIRST_PAUSE_MS;

    private Outage(Deadline deadline) {
      this.deadline = deadline;
    }

    /** The milliseconds to wait before trying again, or none if the failure stands. */
    OptionalLong pause(Throwable failure) {
      boolean mayPass =
          Status.fromThrowable(failure).getCode() == Status.Code.UNAVAILABLE
              || Reasons.of(failure) == ErrorReason.ERROR_REASON_TOO_MANY_STREAMS
              || Reasons.of(failure) == ErrorReason.ERROR_REASON_RATE_LIMITED;
      if (end == null) {
        end = Deadline.after(retryFor.toMillis(), TimeUnit.MILLISECONDS);
        end = deadline == null ? end : end.minimum(deadline);
      }
      long pause = ThreadLocalRandom.current().nextLong(longest / 2, longest);
      long left = end.timeRemaining(TimeUnit.MILLISECONDS);
      if (!mayPass || connection.isShutdown() || pause >= left) {
        return OptionalLong.empty();
      }
      longest = Math.min(2 * longest, LONGEST_PAUSE_MS);
      // gRPC's own backoff grows to two minutes, long after a restarted server is back.
      connection.resetConnectBackoff();
      return OptionalLong.of(pause);
    }
  }
}
