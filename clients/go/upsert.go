package memoryd

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"iter"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "memoryd/v1"
)

const (
	defaultBatchBytes = 2 << 20
	// Leaves room in a request for the memory that fills the batch.
	largestBatchBytes = 30 << 20
	// Keeps a batch of tiny memories far below the server's limit on items.
	leastBytes = 512
	// Embedding is slow, so text fills a batch sooner, and its acknowledgement still comes in time.
	unembeddedWeight = 16
	batchesInFlight  = 4
)

var memoriesField = (*pb.UpsertRequest)(nil).ProtoReflect().Descriptor().Fields().ByName("memories").Number()

// UpsertOptions adjusts a bulk upsert. The first four are those of each UpsertRequest.
type UpsertOptions struct {
	Space          string
	SkipInvalid    bool
	Dedupe         *pb.Dedupe
	LinkSimilarity *float64
	// BatchBytes is 2 MiB when zero.
	BatchBytes int
	// OnBatch is told of each durable batch, in order, with its first memory's place in the input.
	OnBatch func(start int, ack *pb.UpsertResponse)
}

// Upserted is what the server has acknowledged.
type Upserted struct {
	// Count leaves out rejected memories and duplicates.
	Count          int
	DuplicateCount int
	Revision       int64
	// Rejections have the memories' places in the input.
	Rejections []*pb.Rejection
}

// Upsert stores any number of memories in atomic batches. After a lost connection it sends the
// unacknowledged ones again, and each is applied once. The result holds even with an error.
func (c *Client) Upsert(ctx context.Context, memories iter.Seq[*pb.Memory], options UpsertOptions) (Upserted, error) {
	line := &pipeline{ctx: ctx, client: c, onBatch: options.OnBatch}
	defer line.close()
	for batch, err := range batches(memories, options) {
		if err != nil {
			err = cmp.Or(line.finish(), err)
		} else {
			err = line.send(batch)
		}
		if err != nil {
			return line.done, err
		}
	}
	err := line.finish()
	return line.done, err
}

// batches encodes each memory as it comes, so that the caller may reuse it.
func batches(memories iter.Seq[*pb.Memory], options UpsertOptions) iter.Seq2[*pb.UpsertRequest, error] {
	return func(yield func(*pb.UpsertRequest, error) bool) {
		limit := min(cmp.Or(options.BatchBytes, defaultBatchBytes), largestBatchBytes)
		var fields []byte
		var weight, first, index int
		seal := func() bool {
			request := &pb.UpsertRequest{
				Space:          options.Space,
				SkipInvalid:    options.SkipInvalid,
				Dedupe:         options.Dedupe,
				LinkSimilarity: options.LinkSimilarity,
				RequestId:      rand.Text(),
				FirstIndex:     uint32(first),
			}
			request.ProtoReflect().SetUnknown(fields)
			fields, weight, first = nil, 0, index
			return yield(request, nil)
		}
		for memory := range memories {
			encoded, err := proto.Marshal(memory)
			if err != nil {
				yield(nil, fmt.Errorf("memories[%d]: %w", index, err))
				return
			}
			index++
			fields = protowire.AppendTag(fields, memoriesField, protowire.BytesType)
			fields = protowire.AppendBytes(fields, encoded)
			size := len(encoded)
			if len(memory.GetVector()) == 0 {
				size *= unembeddedWeight
			}
			if weight += max(size, leastBytes); weight >= limit && !seal() {
				return
			}
		}
		if fields != nil {
			seal()
		}
	}
}

// pipeline keeps a few batches in flight, on one stream after another.
type pipeline struct {
	ctx        context.Context
	client     *Client
	onBatch    func(int, *pb.UpsertResponse)
	unanswered []*pb.UpsertRequest
	done       Upserted

	stream pb.MemoryService_UpsertClient
	cancel context.CancelFunc
	acks   chan received
}

type received struct {
	ack *pb.UpsertResponse
	err error
}

func (p *pipeline) send(batch *pb.UpsertRequest) error {
	p.unanswered = append(p.unanswered, batch)
	// A failure of either shows again, and is handled, when the batch is waited for.
	if p.stream == nil {
		_ = p.open()
	} else {
		_ = p.stream.Send(batch)
	}
	return p.settle(batchesInFlight - 1)
}

func (p *pipeline) finish() error {
	err := p.settle(0)
	if err == nil && p.stream != nil {
		// Without this, the server would see a cancelled call.
		_ = p.stream.CloseSend()
		<-p.acks
	}
	return err
}

// settle waits until at most this many batches are unanswered.
func (p *pipeline) settle(most int) error {
	for len(p.unanswered) > most {
		if err := p.client.retries.do(p.ctx, p.receive); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipeline) receive() error {
	if p.stream == nil {
		if err := p.open(); err != nil {
			return err
		}
	}
	next := <-p.acks
	if next.err == io.EOF {
		next.err = status.Error(codes.Internal, "the server ended the call without answering")
	}
	if next.err != nil {
		p.close()
		return next.err
	}
	p.unanswered = p.unanswered[1:]
	start := p.done.Count + p.done.DuplicateCount + len(p.done.Rejections)
	p.done.Count += len(next.ack.Ids) - len(next.ack.Rejections) - len(next.ack.Duplicates)
	p.done.DuplicateCount += len(next.ack.Duplicates)
	p.done.Revision = next.ack.Revision
	for _, rejection := range next.ack.Rejections {
		placed := proto.CloneOf(rejection)
		placed.Index += int32(start)
		p.done.Rejections = append(p.done.Rejections, placed)
	}
	if p.onBatch != nil {
		p.onBatch(start, next.ack)
	}
	return nil
}

func (p *pipeline) open() error {
	ctx, cancel := context.WithCancel(p.ctx)
	stream, err := p.client.Memory.Upsert(ctx)
	if err != nil {
		cancel()
		return err
	}
	// Read apart from sending: a server whose answers wait stops reading, and Send would block.
	acks := make(chan received, batchesInFlight+1)
	go func() {
		for {
			ack, err := stream.Recv()
			if acks <- (received{ack, err}); err != nil {
				return
			}
		}
	}()
	p.stream, p.cancel, p.acks = stream, cancel, acks
	for _, batch := range p.unanswered {
		_ = stream.Send(batch)
	}
	return nil
}

func (p *pipeline) close() {
	if p.stream != nil {
		p.cancel()
		p.stream = nil
	}
}
