package lookup

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// maxWaiting is how many questions may wait for a lane.
const maxWaiting = 2048

// A lane is a share of the backend. Only questions that find no key spend its
// budget, so real keys warm a cold cache as fast as the backend can answer.
type lane struct {
	slots   chan struct{} // one for each question being asked
	misses  *rate.Limiter
	pending atomic.Int32
}

func newLane(atOnce int, missesPerSecond rate.Limit, burst int) *lane {
	return &lane{slots: make(chan struct{}, atOnce), misses: rate.NewLimiter(missesPerSecond, burst)}
}

func (l *lane) hasBudget() bool { return l.misses.Tokens() >= 1 }

func (l *lane) open() bool { return l.hasBudget() && l.pending.Load() < maxWaiting }

// run calls ask in its turn, unless that takes too long or the budget is spent by then.
func (l *lane) run(patience time.Duration, ask func() (*keys.Remote, error)) (*keys.Remote, error) {
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	case <-time.After(patience):
		return nil, ErrBusy
	}
	if !l.hasBudget() {
		return nil, ErrBusy
	}
	remote, err := ask()
	if err != nil {
		l.misses.Reserve()
	}
	return remote, err
}

// lanes keep a flood of made-up keys from the real ones. Known keys have a
// lane to themselves. A real key that is not cached yet looks like any in the
// flood, except that its client comes back with it, so lanes are kept for that.
type lanes struct {
	known, first, again, persistent *lane

	// visits counts the tries of a key in the low bits of a slot, under part of
	// its hash. A collision only loses a count.
	visits [1 << 20]atomic.Uint32
	seed   maphash.Seed
}

const visitBits = 0b111

func newLanes() *lanes {
	return &lanes{
		known:      newLane(32, rate.Inf, 1),
		first:      newLane(32, 200, 500),
		again:      newLane(8, 50, 50),
		persistent: newLane(8, 50, 50),
		seed:       maphash.MakeSeed(),
	}
}

// pick is the lane for a question about this key, or nil if there is no room.
func (l *lanes) pick(digest keys.Digest, known bool) *lane {
	if known {
		if l.known.pending.Load() < maxWaiting {
			return l.known
		}
		return nil
	}
	switch visits := l.visit(digest); {
	case visits >= 4 && l.persistent.open():
		return l.persistent
	case visits >= 2 && l.again.open():
		return l.again
	case l.first.open():
		return l.first
	}
	return nil
}

// visit counts a try of this key, and returns how many there have been.
func (l *lanes) visit(digest keys.Digest) uint32 {
	slot, tag := l.slot(digest)
	visits := uint32(1)
	if old := slot.Load(); old&^visitBits == tag {
		visits = min(old&visitBits+1, visitBits)
	}
	slot.Store(tag | visits)
	return visits
}

// forget starts the count again, once the backend has answered.
func (l *lanes) forget(digest keys.Digest) {
	slot, _ := l.slot(digest)
	slot.Store(0)
}

func (l *lanes) slot(digest keys.Digest) (slot *atomic.Uint32, tag uint32) {
	hash := maphash.Comparable(l.seed, digest)
	return &l.visits[hash%uint64(len(l.visits))], uint32(hash>>32) &^ visitBits
}
