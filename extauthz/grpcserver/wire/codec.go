// Package wire reads Envoy's CheckRequest and writes its CheckResponse without
// building the generated message trees, which cost more than a decision does.
//
// go-control-plane's types stay the authority: both directions are fuzzed
// against them.
package wire

import (
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

// Codec is a gRPC codec for [*Request] and [*check.Reply], for
// grpc.ForceServerCodecV2. Other messages, such as health checks, go to the
// stock codec.
type Codec struct{}

var stock = encoding.GetCodecV2(proto.Name)

// Name is the content subtype, the same as the stock codec's.
func (Codec) Name() string { return proto.Name }

// Unmarshal never fails for a [*Request]. Envoy would take a gRPC error for an
// outage, and may be set to allow on one, so the error is left in [Request.Err]
// to be answered with a denial.
func (Codec) Unmarshal(data mem.BufferSlice, message any) error {
	request, ok := message.(*Request)
	if !ok {
		return stock.Unmarshal(data, message)
	}
	// A small message comes in a plain slice, which grpc-go never uses again.
	if len(data) == 1 {
		if plain, ok := data[0].(mem.SliceBuffer); ok {
			request.Decode(plain)
			return nil
		}
	}
	request.Decode(data.Materialize())
	return nil
}

// Marshal copies a [*check.Reply], which may then be reused at once.
func (Codec) Marshal(message any) (mem.BufferSlice, error) {
	response, ok := message.(*check.Reply)
	if !ok {
		return stock.Marshal(message)
	}
	buffer := replies.Get(0)
	*buffer = appendResponse(*buffer, response)
	return mem.BufferSlice{mem.NewBuffer(buffer, &replies)}, nil
}

// replies lends buffers to grpc-go until it has written them. Its own pool
// would clear 4 KB for each.
var replies bufferPool

type bufferPool struct{ pool sync.Pool }

// grpc-go returns no buffer of 1 KB or less.
const bufferSize = 1280

func (p *bufferPool) Get(length int) *[]byte {
	buffer, ok := p.pool.Get().(*[]byte)
	if !ok || cap(*buffer) < length {
		buffer = new(make([]byte, max(length, bufferSize)))
	}
	*buffer = (*buffer)[:length]
	return buffer
}

func (p *bufferPool) Put(buffer *[]byte) { p.pool.Put(buffer) }
