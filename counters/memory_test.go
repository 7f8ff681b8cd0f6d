package counters_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
)

func TestAFloodOfAnyKindStaysInBudgetAndSparesTheOthers(t *testing.T) {
	const memory = 256 << 10
	hourly := meter("key", counters.FirstRequest, "1h")
	own := func(s counters.Subject) counters.Charge {
		return counters.Charge{Meter: hourly, Subject: s, Owner: s, Limit: 1, Cost: 1}
	}
	lookedUp := func(i int) counters.Charge { return own(counters.Bounded("key", fmt.Sprint(i)).Numerous()) }
	for name, flood := range map[string]func(i int) counters.Charge{
		"addresses":      func(i int) counters.Charge { return own(counters.Unbounded("ip", fmt.Sprint(i))) },
		"looked-up keys": lookedUp,
		"header values of many keys": func(i int) counters.Charge {
			c := own(counters.Bounded("key", fmt.Sprint(i%300)))
			c.Subject = c.Owner.And(counters.Unbounded("header", fmt.Sprint(i)))
			return c
		},
	} {
		for _, nodes := range [][]counters.Store{nil, {memstore.NewServer("node", time.Now).Connect(nil)}} {
			t.Run(fmt.Sprint(name, " on ", len(nodes), " nodes"), func(t *testing.T) {
				l := counters.New(counters.Options{Memory: memory, Nodes: nodes})
				defer l.Close()
				listed := single(hourly, "listed", 1)
				wantAdmitted(t, 1, 1, inTurn(l), listed)
				wantAdmitted(t, 1, 1, inTurn(l), lookedUp(-1))
				for i := range 15_000 {
					take(t, l, flood(i))
				}
				if stats := l.Stats(); stats.Bytes > memory*11/10 || stats.Evictions == 0 {
					t.Errorf("after the flood: %+v", stats)
				}
				wantAdmitted(t, 0, 1, inTurn(l), listed)
				if name != "looked-up keys" {
					wantAdmitted(t, 0, 1, inTurn(l), lookedUp(-1))
				}
			})
		}
	}
}
