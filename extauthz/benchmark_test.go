package extauthz_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/mem"

	"github.com/cupo-ratelimit/cupo/extauthz/observe"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// BenchmarkDecision is all that cupo adds to grpc-go, from the bytes of a request
// to those of its reply and its metrics, under tiered on the in-process store.
func BenchmarkDecision(b *testing.B) {
	const keys = 100_000
	var file strings.Builder
	file.WriteString("keys:\n" + entry("hot", "limits: {tiered.key: 1000000000, tiered.account: 1000000000}") + entry("runaway", ""))
	var spread []string
	for i := range keys {
		spread = append(spread, fmt.Sprint("key-", i*7919%keys)) // in no helpful order
		file.WriteString(entry(fmt.Sprint("key-", i), fmt.Sprint("account: account-", i/5)))
	}
	f := start(b, nil, "", file.String())

	for _, workload := range []struct {
		name string
		ids  []string
		last observe.Outcome
	}{
		{"spread", spread, observe.Allowed},
		{"hot", []string{"hot"}, observe.Allowed},
		{"runaway", []string{"runaway"}, observe.Limited},
		{"unknown", []string{"made-up"}, observe.Unauthorized},
	} {
		b.Run(workload.name, func(b *testing.B) {
			var messages []mem.BufferSlice
			for _, id := range workload.ids {
				messages = append(messages, mem.BufferSlice{mem.SliceBuffer(message("tiered", "/v1/orders", id))})
			}
			var (
				codec    wire.Codec
				request  wire.Request
				response wire.Response
				decision observe.Decision
				observer = observe.New()
			)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				now := time.Now()
				_ = codec.Unmarshal(messages[i%len(messages)], &request)
				decision = f.Decide(b.Context(), now, &request, &response)
				decision.Took = time.Since(now)
				observer.Decided(decision)
				out, _ := codec.Marshal(&response)
				out.Free()
			}
			if b.N > 300 && decision.Outcome != workload.last {
				b.Fatalf("measured the wrong path: the last request was %s", decision.Outcome)
			}
		})
	}
}
