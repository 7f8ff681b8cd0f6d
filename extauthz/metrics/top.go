package metrics

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz"
)

const (
	topPeriod  = 10 * time.Second
	topPeriods = 7 // a minute, and the period that is filling
	topBuckets = 512
	topWays    = 8 // the keys that a bucket holds
)

// A Caller is one key's recent traffic. The counts are never too high, and are
// exact unless thousands of keys are active.
type Caller struct {
	Key      string `json:"key"`
	Account  string `json:"account"`
	Requests uint64 `json:"requests"`
	Refused  uint64 `json:"refused"`
	Shadowed uint64 `json:"shadowed"` // let through, but a shadow limit or policy would have refused
}

// Top lists the n keys that sent most, busiest first, and the span that it
// covers: the last 60 to 70 seconds, or the time since the start.
func (r *Recorder) Top(n int) ([]Caller, time.Duration) {
	age := time.Since(r.started)
	oldest := max(0, int64(age/topPeriod)-topPeriods+1)
	callers := slices.Collect(maps.Values(r.top.sum(oldest)))
	slices.SortFunc(callers, func(a, b Caller) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Key, b.Key))
	})
	return callers[:min(n, len(callers))], age - time.Duration(oldest)*topPeriod
}

// top finds heavy keys in 2 MB, by the Space-Saving algorithm run on each small
// bucket and period. A key that sends over an eighth of its bucket's requests,
// which is about 1/4,000 of them all, is sure to be held.
type top struct {
	seed    maphash.Seed
	periods [topPeriods][topBuckets]bucket
}

type bucket struct {
	mu     sync.Mutex
	period int64
	hashes [topWays]uint64
	// A new key replaces the one with the least weight, and inherits that weight.
	// So the next new key does not replace it at once.
	weights [topWays]uint64
	callers [topWays]Caller
}

func (t *top) add(age time.Duration, d *extauthz.Summary) {
	period := int64(age / topPeriod)
	hash := maphash.String(t.seed, d.Key)
	b := &t.periods[period%topPeriods][hash%topBuckets]

	b.mu.Lock()
	defer b.mu.Unlock()
	if period > b.period {
		b.period, b.hashes, b.weights, b.callers = period, [topWays]uint64{}, [topWays]uint64{}, [topWays]Caller{}
	}
	way := slices.Index(b.hashes[:], hash)
	if way < 0 {
		way = slices.Index(b.weights[:], slices.Min(b.weights[:]))
		b.hashes[way], b.callers[way] = hash, Caller{Key: d.Key, Account: d.Account}
	}
	b.weights[way]++
	caller := &b.callers[way]
	caller.Requests++
	switch {
	case d.Outcome == extauthz.Allowed:
	case d.Shadow:
		caller.Shadowed++
	default:
		caller.Refused++
	}
}

// sum adds up the periods from oldest on.
func (t *top) sum(oldest int64) map[string]Caller {
	sums := map[string]Caller{}
	for period := oldest; period < oldest+topPeriods; period++ {
		for i := range topBuckets {
			for _, c := range t.periods[period%topPeriods][i].read(period) {
				if c.Requests > 0 {
					earlier := sums[c.Key]
					c.Requests += earlier.Requests
					c.Refused += earlier.Refused
					c.Shadowed += earlier.Shadowed
					sums[c.Key] = c
				}
			}
		}
	}
	return sums
}

func (b *bucket) read(period int64) (callers [topWays]Caller) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.period == period {
		callers = b.callers
	}
	return callers
}
