package lookup

import (
	"errors"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// maxWaiting is how many lookups may wait in one bulkhead.
const maxWaiting = 2048

// A bulkhead bounds one class of lookups, so that it can't take the backend from
// the others. It limits how many run at once, and the rate of those that find no
// key. Only those spend its budget, so real keys warm a cold cache as fast as
// the backend can answer.
type bulkhead struct {
	slots      chan struct{} // holds a value for each lookup that is running
	misses     *rate.Limiter
	pending    atomic.Int32 // lookups running, or waiting for a slot
	maxPending int32
	parent     *bulkhead // the bulkhead that this one is a share of, or nil
}

func newBulkhead(atOnce int, missesPerSecond rate.Limit, burst int) *bulkhead {
	return &bulkhead{slots: make(chan struct{}, atOnce), misses: rate.NewLimiter(missesPerSecond, burst), maxPending: maxWaiting}
}

func (b *bulkhead) hasBudget() bool { return b.misses.Tokens() >= 1 }

func (b *bulkhead) hasRoom() bool {
	return b.hasBudget() && b.pending.Load() < b.maxPending && (b.parent == nil || b.parent.hasRoom())
}

// idle reports whether a lookup would start at once, with budget to spare
// even if every other in progress found no key.
func (b *bulkhead) idle() bool {
	return int(b.pending.Load()) < cap(b.slots) && b.misses.Tokens() > float64(cap(b.slots))
}

func (b *bulkhead) addPending(n int32) {
	for ; b != nil; b = b.parent {
		b.pending.Add(n)
	}
}

// run calls ask in its turn, unless giveUp comes first or the budget is spent by then.
func (b *bulkhead) run(giveUp <-chan time.Time, ask func() (*keys.Remote, error)) (remote *keys.Remote, err error) {
	select {
	case b.slots <- struct{}{}:
		defer func() { <-b.slots }()
	case <-giveUp:
		return nil, errBusy
	}
	switch {
	case !b.hasBudget():
		return nil, errBusy
	case b.parent != nil:
		remote, err = b.parent.run(giveUp, ask)
	default:
		remote, err = ask()
	}
	if err != nil && !errors.Is(err, errBusy) {
		b.misses.Reserve()
	}
	return remote, err
}

// bulkheads keep a flood of made-up keys from delaying the real ones. Cached keys
// have a bulkhead to themselves. A real key that is not cached yet differs from
// those of the flood in only two ways: it comes from another source, and its
// client tries it again. There are bulkheads for each of these.
type bulkheads struct {
	known        *bulkhead // keys that the backend found before
	first        *bulkhead // any other key
	retried      *bulkhead // a key on its second attempt or later
	retriedOften *bulkhead // a key on its fourth attempt or later

	// reserve is used when first is busy. Each source may take only a small share
	// of it, which is that source's bulkhead in shares.
	reserve *bulkhead
	shares  *otter.Cache[keys.Source, *bulkhead]

	// attempts is a hash table of how often each key was tried. An element has the
	// count in its low bits, and part of the key's hash in the rest. A collision
	// only loses a count.
	attempts [1 << 20]atomic.Uint32
	seed     maphash.Seed
}

const (
	attemptBits = 0b111
	maxSources  = 10_000
)

func newBulkheads() *bulkheads {
	return &bulkheads{
		known:        newBulkhead(32, rate.Inf, 1),
		first:        newBulkhead(32, 200, 500),
		retried:      newBulkhead(8, 50, 50),
		retriedOften: newBulkhead(8, 50, 50),
		reserve:      newBulkhead(32, 100, 200),
		shares:       otter.Must(&otter.Options[keys.Source, *bulkhead]{MaximumSize: maxSources}),
		seed:         maphash.MakeSeed(),
	}
}

// share returns the part of the reserve that one source may use.
func (b *bulkheads) share(source keys.Source) *bulkhead {
	share, _ := b.shares.ComputeIfAbsent(source, func() (*bulkhead, bool) {
		share := newBulkhead(16, 2, 10)
		share.parent, share.maxPending = b.reserve, 64
		return share, false
	})
	return share
}

// pick returns the best bulkhead for a lookup. Even that one may have no room.
func (b *bulkheads) pick(q keys.Query, known bool) *bulkhead {
	if known {
		return b.known
	}
	attempts := b.countAttempt(q.Digest)
	if b.first.idle() {
		return b.first
	}
	switch share := b.share(q.Source); {
	case share.hasRoom():
		return share
	case attempts >= 4 && b.retriedOften.hasRoom():
		return b.retriedOften
	case attempts >= 2 && b.retried.hasRoom():
		return b.retried
	}
	return b.first
}

// countAttempt counts a try of this key, and returns how many there have been.
func (b *bulkheads) countAttempt(digest keys.Digest) uint32 {
	counter, tag := b.counterOf(digest)
	attempts := uint32(1)
	if old := counter.Load(); old&^attemptBits == tag {
		attempts = min(old&attemptBits+1, attemptBits)
	}
	counter.Store(tag | attempts)
	return attempts
}

// resetAttempts starts the count again, once the backend has answered.
func (b *bulkheads) resetAttempts(digest keys.Digest) {
	counter, _ := b.counterOf(digest)
	counter.Store(0)
}

func (b *bulkheads) counterOf(digest keys.Digest) (counter *atomic.Uint32, tag uint32) {
	hash := maphash.Comparable(b.seed, digest)
	return &b.attempts[hash%uint64(len(b.attempts))], uint32(hash>>32) &^ attemptBits
}
