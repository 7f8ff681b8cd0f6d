package counters_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
)

// BenchmarkTake charges a key and its account, five keys to an account, with no
// network. It also reports the heap that the Limiters hold for each key.
func BenchmarkTake(b *testing.B) {
	const plenty = 1_000_000_000
	for _, workload := range []struct {
		name           string
		keys, replicas int // with no replicas, there is one Limiter and no store
		limit          int64
	}{
		{"local/spread", 100_000, 0, plenty},
		{"local/hot", 1, 0, plenty},
		{"store/spread", 100_000, 1, plenty},
		{"store/hot", 1, 1, plenty},
		{"store/shared", 1, 2, plenty},
		{"store/refused", 1, 1, 1},
	} {
		b.Run(workload.name, func(b *testing.B) {
			perKey, perAccount := meter("key", counters.FirstRequest, "1h"), meter("account", counters.FirstRequest, "1h")
			requests := make([][]counters.Charge, workload.keys)
			for i := range requests {
				n := i * 7919 % workload.keys // in no helpful order
				key, account := counters.Bounded("key", fmt.Sprint(n)), counters.Bounded("account", fmt.Sprint(n/5))
				requests[i] = []counters.Charge{
					{Meter: perKey, Subject: key, Owner: account, Limit: workload.limit, Cost: 1},
					{Meter: perAccount, Subject: account, Owner: account, Limit: plenty, Cost: 1},
				}
			}
			server, before := memstore.NewServer("node", time.Now), liveHeap()
			limiters := make([]*counters.Limiter, max(workload.replicas, 1))
			for i := range limiters {
				var options counters.Options
				if workload.replicas > 0 {
					options.Nodes = []counters.Store{server.Connect(nil)}
				}
				limiters[i] = counters.New(options)
				defer limiters[i].Close()
			}
			take := func(i int) {
				if _, err := limiters[i%len(limiters)].Take(b.Context(), requests[i%len(requests)], counters.Fail); err != nil {
					b.Fatal(err)
				}
			}
			for i := range requests {
				take(i)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				take(i)
			}
			if server.Flush(); workload.keys > 1 {
				b.ReportMetric(float64(liveHeap()-before)/float64(workload.keys), "heap-B/key")
			}
			runtime.KeepAlive(requests)
		})
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
