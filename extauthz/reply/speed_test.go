package reply_test

import (
	"testing"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
)

type workload struct {
	name, config, line string
	keyless, refused   bool
}

var workloads = []workload{
	{name: "tiered/allowed", line: "POST /v1/orders?page=2"},
	{name: "tiered/429", line: "POST /v1/orders?page=2", refused: true},
	{name: "paths/allowed", config: configtest.Everything, line: "POST /orders/42"},
	{name: "paths/429", config: configtest.Everything, line: "POST /orders/42", refused: true},
	{name: "ip/allowed", config: configtest.Everything, line: "GET /orders", keyless: true},
}

// step routes, charges and answers one request: all of a decision but finding
// the key and counting.
func (w workload) step(t testing.TB) func() {
	f := newFixture(t, w.config)
	headers, key := []string{"user-agent: curl", "accept: */*", "x-request-id: 6f1c0d0e-5a52-4c0b-9d3e-7a41b0c2f118", withKey}, f.Keys().ByID("prod")
	if w.keyless {
		headers, key = headers[:3], nil
	}
	req, d := configtest.Request(w.line, headers...), &f.decision
	var controls counters.Controls
	return func() {
		d.Reset(extauthz.Allowed)
		d.Route, d.Key, d.Counted = f.Config().Route(req), key, true
		d.Route.Charge(&d.Charges, req, key, &controls)
		if w.refused {
			d.Outcome, d.RefusedBy = extauthz.Limited, d.Charges.Limits[0]
		}
		if reply.Render(&f.out, req, d); f.out.Client.Len() == 0 {
			t.Fatal("the reply has no headers")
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

func BenchmarkRouteChargeAndReply(b *testing.B) {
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
