// Carries out the commands of the shared tests and benchmark, which clients/drivers lists.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"memoryd"
	pb "memoryd/v1"
)

type object = map[string]any

type row struct {
	ID, Content, Scope string
	Metadata           object
	Vector             []float32
}

type command struct {
	Op, Address, Tenant, Key, CA, Space, Path, Query, Scope, Field string
	RetryMs, BatchBytes, Count, Size                               int
	SkipInvalid                                                    bool
	Least                                                          int64
	Expected                                                       *int64
	Mode                                                           pb.SearchMode
	Vector                                                         []float32
	IDs, Texts                                                     []string
	Memory                                                         row
	Memories                                                       []row
}

var (
	ctx    = context.Background()
	input  = bufio.NewReader(os.Stdin)
	client *memoryd.Client
	ops    = map[string]func(command) (any, error){
		"connect": connect, "upsert": upsert, "put": put, "get": get, "search": search,
		"watch": watch, "save": save, "restore": restore, "bench": bench,
	}
)

func main() {
	for line, err := input.ReadString('\n'); err == nil; line, err = input.ReadString('\n') {
		var c command
		check(memoryd.DecodeMetadata(line, &c))
		if result, err := ops[c.Op](c); err != nil {
			say(object{"code": status.Code(err), "reason": memoryd.Reason(err), "message": err.Error()})
		} else {
			say(object{"result": result})
		}
	}
}

func connect(c command) (_ any, err error) {
	config := memoryd.Config{Address: c.Address, Tenant: c.Tenant, APIKey: c.Key}
	config.RetryFor = time.Duration(c.RetryMs) * time.Millisecond
	if c.CA != "" {
		config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		config.TLS.RootCAs.AppendCertsFromPEM(must(os.ReadFile(c.CA)))
	}
	if client != nil {
		check(client.Close())
	}
	client, err = memoryd.NewClient(config)
	return true, err
}

func upsert(c command) (any, error) {
	done, err := client.Upsert(ctx, func(yield func(*pb.Memory) bool) {
		for _, each := range c.Memories {
			if !yield(each.encode()) {
				return
			}
		}
	}, memoryd.UpsertOptions{
		Space: c.Space, SkipInvalid: c.SkipInvalid, BatchBytes: c.BatchBytes,
		OnBatch: func(start int, ack *pb.UpsertResponse) { tell(object{"start": start, "ids": ack.Ids}) },
	})
	rejected := []int32{}
	for _, rejection := range done.Rejections {
		rejected = append(rejected, rejection.Index)
	}
	return object{"count": done.Count, "rejected": rejected}, err
}

func put(c command) (any, error) {
	mutation := &pb.Mutation{Change: &pb.Mutation_Put{Put: c.Memory.encode()}, ExpectedRevision: c.Expected}
	response, err := client.Memory.Commit(ctx, &pb.CommitRequest{Mutations: []*pb.Mutation{mutation}})
	return response.GetRevision(), err
}

func get(c command) (any, error) {
	found := []object{}
	pages, err := all(client.Memory.Get(ctx, &pb.GetRequest{Space: c.Space, Ids: c.IDs}))
	for _, page := range pages {
		for _, memory := range page.Memories {
			found = append(found, decode(memory))
		}
	}
	return found, err
}

func search(c command) (any, error) {
	least := &pb.Condition_Gte{Gte: &pb.Scalar{Kind: &pb.Scalar_Integer{Integer: c.Least}}}
	filter := &pb.Filter{Scopes: []string{c.Scope}, Where: []*pb.Condition{{Field: c.Field, Test: least}}}
	return hits(&pb.SearchRequest{Query: c.Query, Vector: c.Vector, Mode: c.Mode, Filter: filter})
}

func watch(c command) (any, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes := must(client.History.Watch(ctx, &pb.WatchRequest{}))
	tell(must(changes.Recv()).Token)
	events := []any{}
	for len(events) < c.Count {
		for _, event := range must(changes.Recv()).Events {
			if event.GetPut() != nil {
				events = append(events, decode(event.GetPut()))
			} else {
				events = append(events, event.GetDeletedId())
			}
		}
	}
	return events, nil
}

func save(c command) (any, error) {
	parts, err := all(client.Snapshot.Save(ctx, &pb.SaveRequest{}))
	var file []byte
	for _, part := range parts {
		file = append(file, part.Chunk...)
	}
	return true, errors.Join(err, os.WriteFile(c.Path, file, 0o600))
}

func restore(c command) (any, error) {
	stream := must(client.Snapshot.Restore(ctx))
	for chunk := range slices.Chunk(must(os.ReadFile(c.Path)), 1<<16) {
		if stream.Send(&pb.RestoreRequest{Chunk: chunk}) != nil {
			break
		}
	}
	response, err := stream.CloseAndRecv()
	return response.GetMemoryCount(), err
}

func bench(c command) (any, error) {
	file := must(os.ReadFile(c.Path))
	numbers := make([]float32, len(file)/4)
	must(binary.Decode(file, binary.LittleEndian, numbers))
	vectors := slices.Collect(slices.Chunk(numbers, c.Size))

	start := time.Now()
	must(client.Upsert(ctx, func(yield func(*pb.Memory) bool) {
		for n, id := range c.IDs {
			if !yield(&pb.Memory{Id: id, Content: c.Texts[n], Vector: vectors[n]}) {
				return
			}
		}
	}, memoryd.UpsertOptions{}))
	seconds := []float64{time.Since(start).Seconds()}
	var found [][]string
	for _, vector := range vectors[len(c.IDs):] {
		start = time.Now()
		found = append(found, must(hits(&pb.SearchRequest{Vector: vector})))
		seconds = append(seconds, time.Since(start).Seconds())
	}
	return object{"seconds": seconds, "found": found}, nil
}

func hits(request *pb.SearchRequest) ([]string, error) {
	ids := []string{}
	pages, err := all(client.Memory.Search(ctx, request))
	for _, page := range pages {
		for _, hit := range page.Hits {
			ids = append(ids, hit.Memory.Id)
		}
	}
	return ids, err
}

func all[T any](stream grpc.ServerStreamingClient[T], err error) (responses []*T, _ error) {
	for err == nil {
		var response *T
		if response, err = stream.Recv(); err == nil {
			responses = append(responses, response)
		}
	}
	if err == io.EOF {
		return responses, nil
	}
	return nil, err
}

func (r row) encode() *pb.Memory {
	metadata := must(memoryd.EncodeMetadata(r.Metadata))
	return &pb.Memory{Id: r.ID, Content: r.Content, Scope: r.Scope, MetadataJson: metadata, Vector: r.Vector}
}

func decode(memory *pb.Memory) object {
	var metadata object
	check(memoryd.DecodeMetadata(memory.MetadataJson, &metadata))
	return object{"id": memory.Id, "content": memory.Content, "metadata": metadata}
}

func tell(progress any) {
	say(object{"progress": progress})
	must(input.ReadString('\n'))
}

func say(message object) { fmt.Println(must(memoryd.EncodeMetadata(message))) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
