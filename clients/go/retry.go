package memoryd

import (
	"context"
	cryptorand "crypto/rand"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "memoryd/v1"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = time.Second
)

// retries is the policy that the clients of all languages share.
type retries struct{ patience time.Duration }

// do repeats attempt, with jittered backoff, while it fails in a way that may pass.
func (r retries) do(ctx context.Context, attempt func() error) error {
	err := attempt()
	end := time.Now().Add(r.patience)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(end) {
		end = deadline
	}
	for pause := firstPause; mayPass(err); pause = min(2*pause, longestPause) {
		wait := pause/2 + rand.N(pause/2)
		if wait >= time.Until(end) {
			break
		}
		select {
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		case <-time.After(wait):
			err = attempt()
		}
	}
	return err
}

func mayPass(err error) bool {
	switch Reason(err) {
	case pb.ErrorReason_ERROR_REASON_TOO_MANY_STREAMS, pb.ErrorReason_ERROR_REASON_RATE_LIMITED:
		return true
	}
	return status.Code(err) == codes.Unavailable
}

func (r retries) unary(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	request = withRequestID(request.(proto.Message))
	return r.do(ctx, func() error { return invoke(ctx, method, request, response, conn, options...) })
}

// withRequestID makes a write safe to send again. The caller's message is left as it was.
func withRequestID(request proto.Message) proto.Message {
	field := request.ProtoReflect().Descriptor().Fields().ByName("request_id")
	if field == nil || request.ProtoReflect().Has(field) {
		return request
	}
	identified := request.ProtoReflect().New()
	proto.Merge(identified.Interface(), request)
	identified.Set(field, protoreflect.ValueOfString(cryptorand.Text()))
	return identified.Interface()
}

func (r retries) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, streamer grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	open := func() (grpc.ClientStream, error) { return streamer(ctx, desc, conn, method, options...) }
	if desc.ClientStreams {
		return open()
	}
	return &answers{ctx: ctx, retries: r, open: open}, nil
}

// answers is a call with one request and a stream of responses. It is retried until its first
// response, after which a repeat would deliver some twice.
type answers struct {
	grpc.ClientStream
	ctx      context.Context
	retries  retries
	open     func() (grpc.ClientStream, error)
	request  any
	answered bool
}

func (a *answers) SendMsg(request any) error {
	a.request = request
	return a.retries.do(a.ctx, a.ask)
}

func (a *answers) ask() error {
	stream, err := a.open()
	if err != nil {
		return err
	}
	a.ClientStream = stream
	return stream.SendMsg(a.request)
}

func (a *answers) RecvMsg(response any) error {
	if a.answered {
		return a.ClientStream.RecvMsg(response)
	}
	a.answered = true
	asked := true
	return a.retries.do(a.ctx, func() error {
		if !asked {
			if err := a.ask(); err != nil {
				return err
			}
		}
		asked = false
		return a.ClientStream.RecvMsg(response)
	})
}
