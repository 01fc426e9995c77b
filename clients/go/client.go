// Package memoryd connects to memoryd, a gRPC memory server for AI agents.
// The messages and stubs are in memoryd/v1.
package memoryd

import (
	"cmp"
	"context"
	"crypto/tls"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	pb "memoryd/v1"
)

// Config says where to connect and as whom. Its zero value reaches a local server.
type Config struct {
	// Address is HOST:PORT, and 127.0.0.1:50051 when empty.
	Address string
	// Tenant is sent as x-tenant-id.
	Tenant string
	// APIKey is sent as a bearer token.
	APIKey string
	// TLS is off when nil. An empty tls.Config trusts the system's roots.
	TLS *tls.Config
	// RetryFor is how long to retry while the server is unavailable: 10 seconds when zero,
	// and not at all when negative.
	RetryFor time.Duration
}

// Client holds a stub for each service, on one connection. Goroutines may share it.
type Client struct {
	Admin    pb.AdminServiceClient
	Artifact pb.ArtifactServiceClient
	Graph    pb.GraphServiceClient
	History  pb.HistoryServiceClient
	Memory   pb.MemoryServiceClient
	Snapshot pb.SnapshotServiceClient
	Upkeep   pb.UpkeepServiceClient
	Operator pb.OperatorServiceClient
	Usage    pb.UsageServiceClient

	conn    *grpc.ClientConn
	retries retries
}

// NewClient makes a client, which connects on its first call.
func NewClient(config Config, options ...grpc.DialOption) (*Client, error) {
	transport := insecure.NewCredentials()
	if config.TLS != nil {
		transport = credentials.NewTLS(config.TLS)
	}
	identity := headers{}
	if config.Tenant != "" {
		identity["x-tenant-id"] = config.Tenant
	}
	if config.APIKey != "" {
		identity["authorization"] = "Bearer " + config.APIKey
	}
	policy := retries{cmp.Or(config.RetryFor, 10*time.Second)}
	// gRPC's own backoff grows to two minutes, long after a restarted server is back.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = firstPause, longestPause

	conn, err := grpc.NewClient(cmp.Or(config.Address, "127.0.0.1:50051"), append([]grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(identity),
		grpc.WithChainUnaryInterceptor(policy.unary),
		grpc.WithChainStreamInterceptor(policy.stream),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		// Finds a dead peer during a call with no deadline. Servers allow a ping in five minutes.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 6 * time.Minute}),
	}, options...)...)
	if err != nil {
		return nil, err
	}
	return &Client{
		Admin:    pb.NewAdminServiceClient(conn),
		Artifact: pb.NewArtifactServiceClient(conn),
		Graph:    pb.NewGraphServiceClient(conn),
		History:  pb.NewHistoryServiceClient(conn),
		Memory:   pb.NewMemoryServiceClient(conn),
		Snapshot: pb.NewSnapshotServiceClient(conn),
		Upkeep:   pb.NewUpkeepServiceClient(conn),
		Operator: pb.NewOperatorServiceClient(conn),
		Usage:    pb.NewUsageServiceClient(conn),
		conn:     conn,
		retries:  policy,
	}, nil
}

// Close ends the connection and its calls.
func (c *Client) Close() error { return c.conn.Close() }

type headers map[string]string

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return h, nil
}

func (headers) RequireTransportSecurity() bool { return false }
