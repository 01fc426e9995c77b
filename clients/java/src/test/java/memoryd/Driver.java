package memoryd;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.ByteString;
import io.grpc.Context;
import io.grpc.Status;
import io.grpc.StatusException;
import io.grpc.StatusRuntimeException;
import io.grpc.TlsChannelCredentials;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import memoryd.v1.CommitRequest;
import memoryd.v1.Condition;
import memoryd.v1.GetRequest;
import memoryd.v1.Memory;
import memoryd.v1.Rejection;
import memoryd.v1.RestoreRequest;
import memoryd.v1.SaveRequest;
import memoryd.v1.Scalar;
import memoryd.v1.SearchRequest;
import memoryd.v1.SnapshotServiceGrpc;
import memoryd.v1.WatchRequest;

/** Carries out the commands of the shared tests and benchmark, which clients/drivers lists. */
final class Driver {
  private static final Iterator<String> INPUT =
      new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().iterator();
  private static final PrintStream OUTPUT = new PrintStream(System.out, true, UTF_8);
  private static Client client = Client.builder().build();

  private record Fields(Map<String, Object> all) {
    @SuppressWarnings("unchecked")
    <T> T get(String name, T fallback) {
      return (T) all.getOrDefault(name, fallback);
    }

    <T> List<T> list(String name) {
      return get(name, List.of());
    }

    String text(String name) {
      return get(name, "");
    }

    long number(String name) {
      return get(name, 0L);
    }

    List<Float> vector() {
      return this.<Number>list("vector").stream().map(Number::floatValue).toList();
    }
  }

  public static void main(String[] arguments) throws Exception {
    while (INPUT.hasNext()) {
      try {
        say(Map.of("result", run(new Fields(MetadataJson.decode(INPUT.next())))));
      } catch (StatusRuntimeException | StatusException failure) {
        int code = Status.fromThrowable(failure).getCode().value();
        int reason = Reasons.of(failure).getNumber();
        say(Map.of("code", code, "reason", reason, "message", failure.getMessage()));
      }
    }
    client.close();
  }

  private static Object run(Fields command) throws Exception {
    return switch (command.text("op")) {
      case "connect" -> connect(command);
      case "upsert" -> upsert(command);
      case "put" -> put(command);
      case "get" -> get(command);
      case "search" -> search(command);
      case "watch" -> watch(command);
      case "save" -> save(command);
      case "restore" -> restore(command);
      case "bench" -> bench(command);
      default -> throw new IllegalArgumentException(command.text("op") + " is no command");
    };
  }

  private static Object connect(Fields command) throws IOException {
    var builder = Client.builder().address(command.text("address")).tenant(command.text("tenant"));
    if (!command.text("key").isEmpty()) {
      builder.apiKey(command.text("key"));
    }
    if (!command.text("ca").isEmpty()) {
      var roots = Path.of(command.text("ca")).toFile();
      builder.tls(TlsChannelCredentials.newBuilder().trustManager(roots).build());
    }
    client.close();
    client = builder.retryFor(Duration.ofMillis(command.number("retryMs"))).build();
    return true;
  }

  private static Object upsert(Fields command) throws InterruptedException {
    var options =
        new UpsertOptions()
            .space(command.text("space"))
            .skipInvalid(command.get("skipInvalid", false))
            .batchBytes((int) command.number("batchBytes"))
            .onBatch((start, ack) -> tell(Map.of("start", start, "ids", ack.getIdsList())));
    List<Map<String, Object>> rows = command.list("memories");
    var done = client.upsert(rows.stream().map(Driver::encode).iterator(), options);
    var rejected = done.rejections().stream().map(Rejection::getIndex).toList();
    return Map.of("count", done.count(), "rejected", rejected);
  }

  private static Object put(Fields command) {
    var request = CommitRequest.newBuilder();
    var mutation = request.addMutationsBuilder().setPut(encode(command.get("memory", Map.of())));
    if (command.all().containsKey("expected")) {
      mutation.setExpectedRevision(command.number("expected"));
    }
    return client.memory().commit(request.build()).getRevision();
  }

  private static Object get(Fields command) {
    var request = GetRequest.newBuilder().setSpace(command.text("space"));
    var pages = client.memory().get(request.addAllIds(command.list("ids")).build());
    var found = new ArrayList<>();
    pages.forEachRemaining(page -> page.getMemoriesList().forEach(each -> found.add(decode(each))));
    return found;
  }

  private static Object search(Fields command) {
    var request = SearchRequest.newBuilder().setQuery(command.text("query"));
    var least = Scalar.newBuilder().setInteger(command.number("least"));
    var condition = Condition.newBuilder().setField(command.text("field")).setGte(least);
    request.getFilterBuilder().addScopes(command.text("scope")).addWhere(condition);
    return hits(request.addAllVector(command.vector()).setModeValue((int) command.number("mode")));
  }

  private static Object watch(Fields command) throws Exception {
    try (var context = Context.current().withCancellation()) {
      var changes = context.call(() -> client.history().watch(WatchRequest.getDefaultInstance()));
      tell(changes.next().getToken());
      var events = new ArrayList<>();
      while (events.size() < command.number("count")) {
        for (var event : changes.next().getEventsList()) {
          events.add(event.hasPut() ? decode(event.getPut()) : event.getDeletedId());
        }
      }
      return events;
    }
  }

  private static Object save(Fields command) throws IOException {
    try (var file = Files.newOutputStream(Path.of(command.text("path")))) {
      var parts = client.snapshot().save(SaveRequest.getDefaultInstance());
      while (parts.hasNext()) {
        parts.next().getChunk().writeTo(file);
      }
    }
    return true;
  }

  private static Object restore(Fields command) throws Exception {
    var call = SnapshotServiceGrpc.newBlockingV2Stub(client.channel()).restore();
    try (var file = Files.newInputStream(Path.of(command.text("path")))) {
      while (file.available() > 0) {
        var chunk = ByteString.copyFrom(file.readNBytes(1 << 16));
        call.write(RestoreRequest.newBuilder().setChunk(chunk).build());
      }
    }
    call.halfClose();
    return call.read().getMemoryCount();
  }

  private static Object bench(Fields command) throws Exception {
    var file = ByteBuffer.wrap(Files.readAllBytes(Path.of(command.text("path"))));
    var numbers = file.order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
    long size = command.number("size");
    List<String> ids = command.list("ids");
    List<String> texts = command.list("texts");
    var memories =
        IntStream.range(0, ids.size())
            .mapToObj(
                n -> {
                  var memory = Memory.newBuilder().setId(ids.get(n)).setContent(texts.get(n));
                  for (int i = 0; i < size; i++) {
                    memory.addVector(numbers.get());
                  }
                  return memory.build();
                });

    long start = System.nanoTime();
    client.upsert(memories.iterator(), new UpsertOptions());
    var seconds = new ArrayList<>(List.of((System.nanoTime() - start) / 1e9));
    var found = new ArrayList<>();
    while (numbers.hasRemaining()) {
      start = System.nanoTime();
      var request = SearchRequest.newBuilder();
      for (int i = 0; i < size; i++) {
        request.addVector(numbers.get());
      }
      found.add(hits(request));
      seconds.add((System.nanoTime() - start) / 1e9);
    }
    return Map.of("seconds", seconds, "found", found);
  }

  private static List<String> hits(SearchRequest.Builder request) {
    var ids = new ArrayList<String>();
    for (var pages = client.memory().search(request.build()); pages.hasNext(); ) {
      pages.next().getHitsList().forEach(hit -> ids.add(hit.getMemory().getId()));
    }
    return ids;
  }

  private static Memory encode(Map<String, Object> values) {
    var row = new Fields(values);
    return Memory.newBuilder()
        .setId(row.text("id"))
        .setContent(row.text("content"))
        .setScope(row.text("scope"))
        .addAllVector(row.vector())
        .setMetadataJson(MetadataJson.encode(row.get("metadata", Map.of())))
        .build();
  }

  private static Object decode(Memory memory) {
    var metadata = MetadataJson.decode(memory.getMetadataJson());
    return Map.of("id", memory.getId(), "content", memory.getContent(), "metadata", metadata);
  }

  private static void tell(Object progress) {
    say(Map.of("progress", progress));
    INPUT.next();
  }

  private static void say(Map<String, ?> message) {
    OUTPUT.println(MetadataJson.encode(message));
  }
}
