import io.grpc.StatusRuntimeException;
import java.util.Map;
import java.util.stream.Stream;
import memoryd.Client;
import memoryd.MetadataJson;
import memoryd.Reasons;
import memoryd.UpsertOptions;
import memoryd.v1.DescribeRequest;
import memoryd.v1.ErrorReason;
import memoryd.v1.Memory;
import memoryd.v1.SearchRequest;

/** Stores memories in bulk, searches them, and reads an error's reason. */
final class Example {
  public static void main(String[] arguments) throws InterruptedException {
    String address = System.getenv().getOrDefault("MEMORYD_SERVER", "127.0.0.1:50051");
    try (var client = Client.builder().address(address).tenant("example").build()) {
      var notes =
          Stream.of(note("0", "Zoë prefers aisle seats"), note("1", "Deploys freeze on Fridays"));
      System.out.println("stored " + client.upsert(notes.iterator(), new UpsertOptions()).count());

      var search = SearchRequest.newBuilder().setQuery("aisle or window?").setLimit(1).build();
      for (var pages = client.memory().search(search); pages.hasNext(); ) {
        for (var hit : pages.next().getHitsList()) {
          var metadata = MetadataJson.decode(hit.getMemory().getMetadataJson());
          System.out.println(hit.getMemory().getContent() + " " + metadata.get("account"));
        }
      }

      try {
        client.memory().describe(DescribeRequest.newBuilder().setSpace("nowhere").build());
      } catch (StatusRuntimeException failure) {
        if (Reasons.of(failure) != ErrorReason.ERROR_REASON_SPACE_NOT_FOUND) {
          throw failure;
        }
        System.out.println("no such space");
      }
    }
  }

  private static Memory note(String id, String content) {
    String metadata = MetadataJson.encode(Map.of("account", (1L << 53) + 1));
    return Memory.newBuilder().setId(id).setContent(content).setMetadataJson(metadata).build();
  }
}
