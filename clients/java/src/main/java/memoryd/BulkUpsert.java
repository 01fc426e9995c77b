package memoryd;

import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.Iterator;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import memoryd.v1.Memory;
import memoryd.v1.MemoryServiceGrpc;
import memoryd.v1.Rejection;
import memoryd.v1.UpsertRequest;
import memoryd.v1.UpsertResponse;

/** Keeps a few batches in flight, on one stream after another. */
final class BulkUpsert {
  // Leaves room in a request for the memory that fills the batch.
  private static final int LARGEST_BATCH_BYTES = 30 << 20;
  // Keeps a batch of tiny memories far below the server's limit on items.
  private static final int LEAST_BYTES = 512;
  // Embedding is slow, so text fills a batch sooner, and its acknowledgement still comes in time.
  private static final long UNEMBEDDED_WEIGHT = 16;
  private static final int BATCHES_IN_FLIGHT = 4;

  private final Channel channel;
  private final RetryPolicy retries;
  private final UpsertOptions options;
  private final Deque<UpsertRequest> unanswered = new ArrayDeque<>();
  private final List<Rejection> rejections = new ArrayList<>();
  private int read;
  private int answered;
  private int duplicates;
  private long revision;
  private Stream stream;

  BulkUpsert(Channel channel, RetryPolicy retries, UpsertOptions options) {
    this.channel = channel;
    this.retries = retries;
    this.options = options;
  }

  Upserted run(Iterator<Memory> memories) throws InterruptedException {
    try {
      for (var batch = next(memories); batch.getMemoriesCount() > 0; batch = next(memories)) {
        stream().call.sendMessage(batch);
        unanswered.add(batch);
        settle(BATCHES_IN_FLIGHT - 1);
      }
      finish();
      int count = answered - rejections.size() - duplicates;
      return new Upserted(count, duplicates, revision, List.copyOf(rejections));
    } finally {
      close();
    }
  }

  private UpsertRequest next(Iterator<Memory> memories) throws InterruptedException {
    var batch = options.envelope.clone().setRequestId(UUID.randomUUID().toString());
    long room = Math.max(1, Math.min(options.batchBytes, LARGEST_BATCH_BYTES));
    try {
      while (room > 0 && memories.hasNext()) {
        Memory memory = memories.next();
        batch.addMemories(memory);
        long factor = memory.getVectorCount() == 0 ? UNEMBEDDED_WEIGHT : 1;
        room -= Math.max(LEAST_BYTES, memory.getSerializedSize() * factor);
      }
    } catch (RuntimeException sourceFailure) {
      // So that the caller knows which of the batches in flight took effect.
      finish();
      throw sourceFailure;
    }
    batch.setFirstIndex(read);
    read += batch.getMemoriesCount();
    return batch.build();
  }

  private void finish() throws InterruptedException {
    settle(0);
    if (stream != null) {
      // Without this, the server would see a cancelled call. No failure can undo the answers.
      stream.call.halfClose();
      stream.events.take();
    }
  }

  /** Waits until at most this many batches are unanswered. */
  private void settle(int most) throws InterruptedException {
    while (unanswered.size() > most) {
      UpsertResponse ack = receive();
      unanswered.remove();
      for (Rejection each : ack.getRejectionsList()) {
        rejections.add(each.toBuilder().setIndex(answered + each.getIndex()).build());
      }
      options.onBatch.accept(answered, ack);
      answered += ack.getIdsCount();
      duplicates += ack.getDuplicatesCount();
      revision = ack.getRevision();
    }
  }

  private UpsertResponse receive() throws InterruptedException {
    var outage = retries.outage(null);
    while (true) {
      Object event = stream().events.take();
      if (event instanceof UpsertResponse ack) {
        return ack;
      }
      var failure = (StatusRuntimeException) event;
      close();
      Thread.sleep(outage.pause(failure).orElseThrow(() -> failure));
    }
  }

  private Stream stream() {
    if (stream == null) {
      stream = new Stream(channel);
      unanswered.forEach(stream.call::sendMessage);
    }
    return stream;
  }

  private void close() {
    if (stream != null) {
      stream.call.cancel("the upsert has left this stream", null);
      stream = null;
    }
  }

  /** Its events are the acknowledgements, and then the exception that says why it ended. */
  private static final class Stream extends ClientCall.Listener<UpsertResponse> {
    private static final Status UNANSWERED =
        Status.INTERNAL.withDescription("the server ended the call without answering");

    final BlockingQueue<Object> events = new LinkedBlockingQueue<>();
    final ClientCall<UpsertRequest, UpsertResponse> call;

    Stream(Channel channel) {
      call = channel.newCall(MemoryServiceGrpc.getUpsertMethod(), CallOptions.DEFAULT);
      call.start(this, new Metadata());
      call.request(1);
    }

    @Override
    public void onMessage(UpsertResponse ack) {
      events.add(ack);
      call.request(1);
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      events.add((status.isOk() ? UNANSWERED : status).asRuntimeException(trailers));
    }
  }
}
