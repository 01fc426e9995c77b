package memoryd;

import io.grpc.Channel;
import io.grpc.ChannelCredentials;
import io.grpc.ClientInterceptors;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.stub.MetadataUtils;
import java.time.Duration;
import java.util.Iterator;
import java.util.concurrent.TimeUnit;
import memoryd.v1.AdminServiceGrpc;
import memoryd.v1.ArtifactServiceGrpc;
import memoryd.v1.GraphServiceGrpc;
import memoryd.v1.HistoryServiceGrpc;
import memoryd.v1.Memory;
import memoryd.v1.MemoryServiceGrpc;
import memoryd.v1.OperatorServiceGrpc;
import memoryd.v1.SnapshotServiceGrpc;
import memoryd.v1.UpkeepServiceGrpc;
import memoryd.v1.UsageServiceGrpc;

/** Gives a blocking stub for each service, on one connection. Threads may share it. */
public final class Client implements AutoCloseable {
  private final ManagedChannel connection;
  private final RetryPolicy retries;
  private final Channel channel;

  private Client(Builder settings) {
    connection =
        Grpc.newChannelBuilder(settings.address, settings.credentials)
            // Finds a dead peer during a call with no deadline. Servers allow a ping in five.
            .keepAliveTime(6, TimeUnit.MINUTES)
            .build();
    retries = new RetryPolicy(connection, settings.retryFor);
    var headers = new Metadata();
    headers.merge(settings.headers);
    channel =
        ClientInterceptors.intercept(
            connection, retries, MetadataUtils.newAttachHeadersInterceptor(headers));
  }

  /** Starts from the settings that reach a local server. */
  public static Builder builder() {
    return new Builder();
  }

  /** The connection with this client's headers and retries, for async and future stubs. */
  public Channel channel() {
    return channel;
  }

  /** Manages spaces. */
  public AdminServiceGrpc.AdminServiceBlockingStub admin() {
    return AdminServiceGrpc.newBlockingStub(channel);
  }

  /** Stores bytes by key. */
  public ArtifactServiceGrpc.ArtifactServiceBlockingStub artifact() {
    return ArtifactServiceGrpc.newBlockingStub(channel);
  }

  /** Links memories. */
  public GraphServiceGrpc.GraphServiceBlockingStub graph() {
    return GraphServiceGrpc.newBlockingStub(channel);
  }

  /** Reads versions, and watches changes. */
  public HistoryServiceGrpc.HistoryServiceBlockingStub history() {
    return HistoryServiceGrpc.newBlockingStub(channel);
  }

  /** Writes, reads and searches memories. */
  public MemoryServiceGrpc.MemoryServiceBlockingStub memory() {
    return MemoryServiceGrpc.newBlockingStub(channel);
  }

  /** Copies the tenant. */
  public SnapshotServiceGrpc.SnapshotServiceBlockingStub snapshot() {
    return SnapshotServiceGrpc.newBlockingStub(channel);
  }

  /** Keeps a space tidy. */
  public UpkeepServiceGrpc.UpkeepServiceBlockingStub upkeep() {
    return UpkeepServiceGrpc.newBlockingStub(channel);
  }

  /** Lists and erases tenants, and describes the server. */
  public OperatorServiceGrpc.OperatorServiceBlockingStub operator() {
    return OperatorServiceGrpc.newBlockingStub(channel);
  }

  /** Records how memories are used. */
  public UsageServiceGrpc.UsageServiceBlockingStub usage() {
    return UsageServiceGrpc.newBlockingStub(channel);
  }

  /**
   * Stores any number of memories in atomic batches. After a lost connection it sends the
   * unacknowledged ones again, and each is applied once.
   */
  public Upserted upsert(Iterator<Memory> memories, UpsertOptions options)
      throws InterruptedException {
    return new BulkUpsert(channel, retries, options).run(memories);
  }

  /** Ends the connection and its calls. */
  @Override
  public void close() {
    connection.shutdownNow();
  }

  /** Where to connect, and as whom. */
  public static final class Builder {
    private final Metadata headers = new Metadata();
    private String address = "127.0.0.1:50051";
    private ChannelCredentials credentials = InsecureChannelCredentials.create();
    private Duration retryFor = Duration.ofSeconds(10);

    private Builder() {}

    /** HOST:PORT. */
    public Builder address(String address) {
      this.address = address;
      return this;
    }

    /** Sent as x-tenant-id. */
    public Builder tenant(String tenant) {
      return header("x-tenant-id", tenant);
    }

    /** Sent as a bearer token. */
    public Builder apiKey(String key) {
      return header("authorization", "Bearer " + key);
    }

    /** Sent with every call, such as x-user-id. */
    public Builder header(String name, String value) {
      // gRPC would send "?" for any other character, and so give two tenants one name.
      if (!value.matches("[ -~]+")) {
        throw new IllegalArgumentException(name + " must be printable ASCII, and not empty");
      }
      var key = Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
      headers.discardAll(key);
      headers.put(key, value);
      return this;
    }

    /** {@code TlsChannelCredentials.create()} trusts the JVM's roots. */
    public Builder tls(ChannelCredentials credentials) {
      this.credentials = credentials;
      return this;
    }

    /** How long to retry while the server is unavailable. 10 seconds unless given. */
    public Builder retryFor(Duration retryFor) {
      this.retryFor = retryFor;
      return this;
    }

    /** Makes a client, which connects on its first call. */
    public Client build() {
      return new Client(this);
    }
  }
}
