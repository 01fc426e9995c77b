package memoryd;

import java.util.function.BiConsumer;
import memoryd.v1.Dedupe;
import memoryd.v1.UpsertRequest;
import memoryd.v1.UpsertResponse;

/** Adjusts a bulk upsert. */
public final class UpsertOptions {
  final UpsertRequest.Builder envelope = UpsertRequest.newBuilder();
  int batchBytes = 2 << 20;
  BiConsumer<Integer, UpsertResponse> onBatch = (start, ack) -> {};

  /** As in UpsertRequest. */
  public UpsertOptions space(String space) {
    envelope.setSpace(space);
    return this;
  }

  /** As in UpsertRequest. */
  public UpsertOptions skipInvalid(boolean skip) {
    envelope.setSkipInvalid(skip);
    return this;
  }

  /** As in UpsertRequest. */
  public UpsertOptions dedupe(Dedupe dedupe) {
    envelope.setDedupe(dedupe);
    return this;
  }

  /** As in UpsertRequest. */
  public UpsertOptions linkSimilarity(double least) {
    envelope.setLinkSimilarity(least);
    return this;
  }

  /** 2 MiB unless given. */
  public UpsertOptions batchBytes(int batchBytes) {
    this.batchBytes = batchBytes;
    return this;
  }

  /** Told of each durable batch, in order, with its first memory's place in the input. */
  public UpsertOptions onBatch(BiConsumer<Integer, UpsertResponse> onBatch) {
    this.onBatch = onBatch;
    return this;
  }
}
