package memoryd;

import com.google.protobuf.Message;
import io.grpc.ClientCall;
import io.grpc.Context;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.OptionalLong;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/**
 * A call with one request. It is retried until its first response, after which a repeat would
 * deliver some twice.
 */
final class RepeatableCall<Q, R> extends ClientCall<Q, R> {
  private final Supplier<ClientCall<Q, R>> calls;
  private final RetryPolicy.Outage outage;
  private final Context context = Context.current();
  private Listener<R> listener;
  private Metadata headers;
  private Q request;
  private int wanted;
  private Status cancellation;
  private ClientCall<Q, R> current;

  RepeatableCall(Supplier<ClientCall<Q, R>> calls, RetryPolicy.Outage outage) {
    this.calls = calls;
    this.outage = outage;
  }

  @Override
  public synchronized void start(Listener<R> listener, Metadata headers) {
    this.listener = listener;
    this.headers = headers;
  }

  @Override
  public synchronized void request(int count) {
    wanted = (int) Math.min(Integer.MAX_VALUE, (long) wanted + count);
    if (current != null) {
      current.request(count);
    }
  }

  /** A write gets a request id, which makes it safe to send again. */
  @Override
  @SuppressWarnings("unchecked")
  public synchronized void sendMessage(Q sent) {
    request = sent;
    if (sent instanceof Message message) {
      var id = message.getDescriptorForType().findFieldByName("request_id");
      if (id != null && !message.hasField(id)) {
        request = (Q) message.toBuilder().setField(id, UUID.randomUUID().toString()).build();
      }
    }
  }

  @Override
  public void halfClose() {
    context.run(this::attempt);
  }

  /** During a pause, it is the next attempt that tells the listener. */
  @Override
  public synchronized void cancel(String message, Throwable cause) {
    cancellation = Status.CANCELLED.withDescription(message).withCause(cause);
    if (current != null) {
      current.cancel(message, cause);
    } else if (listener != null) {
      attempt();
    }
  }

  private synchronized void attempt() {
    var copy = new Metadata();
    copy.merge(headers);
    current = calls.get();
    current.start(new Attempt(), copy);
    if (cancellation != null) {
      current.cancel(cancellation.getDescription(), cancellation.getCause());
      return;
    }
    current.request(wanted);
    current.sendMessage(request);
    current.halfClose();
  }

  private final class Attempt extends Listener<R> {
    private Metadata responseHeaders;
    private boolean answered;

    @Override
    public void onHeaders(Metadata headers) {
      responseHeaders = headers;
    }

    @Override
    public void onMessage(R response) {
      commit();
      listener.onMessage(response);
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      var pause = answered ? OptionalLong.empty() : outage.pause(status.asException(trailers));
      if (pause.isPresent()) {
        CompletableFuture.delayedExecutor(pause.getAsLong(), TimeUnit.MILLISECONDS)
            .execute(context.wrap(RepeatableCall.this::attempt));
      } else {
        commit();
        listener.onClose(status, trailers);
      }
    }

    private void commit() {
      if (!answered && responseHeaders != null) {
        listener.onHeaders(responseHeaders);
      }
      answered = true;
    }
  }
}
