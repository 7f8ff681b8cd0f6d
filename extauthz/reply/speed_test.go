package reply_test

import (
	"os"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

type workload struct {
	name, file, line string
	keyless, refused bool
}

var workloads = []workload{
	{name: "tiered/allowed", line: "POST /v1/orders?page=2"},
	{name: "tiered/429", line: "POST /v1/orders?page=2", refused: true},
	{name: "paths/allowed", file: "../policy/testdata/everything.yaml", line: "POST /orders/42"},
	{name: "paths/429", file: "../policy/testdata/everything.yaml", line: "POST /orders/42", refused: true},
	{name: "ip/allowed", file: "../policy/testdata/everything.yaml", line: "GET /orders", keyless: true},
}

// step routes, bills and answers one request: all of a decision but finding
// the key and counting.
func (w workload) step(t testing.TB) func() {
	config, err := os.ReadFile(w.file)
	if w.file != "" && err != nil {
		t.Fatal(err)
	}
	req := request(w.line, "user-agent: curl", "accept: */*", "x-request-id: 6f1c0d0e-5a52-4c0b-9d3e-7a41b0c2f118")
	key := prod
	if w.keyless {
		key = nil
	} else {
		req.AddHeader("x-api-key", "secret")
	}
	var (
		set   = newDesk(t, string(config)).set
		c     reply.Case
		resp  wire.Response
		marks counters.Marks
	)
	return func() {
		c.Reset()
		c.Route, c.Key = set.Route(req), key
		c.Route.Bill(&c.Bill, req, key, &marks)
		c.Bill.Charges[0].Result = counters.Result{Refused: w.refused, Wait: 23 * time.Second}
		if c.Write(&resp, req, reply.Counted); resp.Allowed() == w.refused {
			t.Fatal("status", resp.Status())
		}
	}
}

func TestADecisionAllocatesNothing(t *testing.T) {
	for _, w := range workloads {
		if allocs := testing.AllocsPerRun(100, w.step(t)); allocs > 0 {
			t.Errorf("%s: %v allocations", w.name, allocs)
		}
	}
}

func BenchmarkRouteBillAndReply(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			step := w.step(b)
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}
