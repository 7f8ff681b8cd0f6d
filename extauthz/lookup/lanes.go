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

// maxWaiting is how many questions may wait for a lane.
const maxWaiting = 2048

// A lane is a share of the backend. Only questions that find no key spend its
// budget, so real keys warm a cold cache as fast as the backend can answer.
type lane struct {
	slots      chan struct{} // one for each question being asked
	misses     *rate.Limiter
	pending    atomic.Int32 // questions being asked, or waiting for a slot
	maxPending int32
	within     *lane // the lane that this one is a share of, or nil
}

func newLane(atOnce int, missesPerSecond rate.Limit, burst int) *lane {
	return &lane{slots: make(chan struct{}, atOnce), misses: rate.NewLimiter(missesPerSecond, burst), maxPending: maxWaiting}
}

func (l *lane) hasBudget() bool { return l.misses.Tokens() >= 1 }

func (l *lane) open() bool {
	return l.hasBudget() && l.pending.Load() < l.maxPending && (l.within == nil || l.within.open())
}

// idle reports whether a question would be asked at once, with budget to spare
// even if every other in progress found no key.
func (l *lane) idle() bool {
	return int(l.pending.Load()) < cap(l.slots) && l.misses.Tokens() > float64(cap(l.slots))
}

func (l *lane) addPending(n int32) {
	for ; l != nil; l = l.within {
		l.pending.Add(n)
	}
}

// run calls ask in its turn, unless giveUp comes first or the budget is spent by then.
func (l *lane) run(giveUp <-chan time.Time, ask func() (*keys.Remote, error)) (remote *keys.Remote, err error) {
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	case <-giveUp:
		return nil, ErrBusy
	}
	switch {
	case !l.hasBudget():
		return nil, ErrBusy
	case l.within != nil:
		remote, err = l.within.run(giveUp, ask)
	default:
		remote, err = ask()
	}
	if err != nil && !errors.Is(err, ErrBusy) {
		l.misses.Reserve()
	}
	return remote, err
}

// lanes keep a flood of made-up keys from the real ones. Known keys have a lane
// to themselves. A real key that is not cached yet looks like any in the flood,
// but for two things, and lanes are kept for each: it comes from another source,
// and its client comes back with it.
type lanes struct {
	known, first, again, persistent *lane

	// reserve is for when first is busy. No source can take more than a small
	// share of it, which is that source's lane in shares.
	reserve *lane
	shares  *otter.Cache[keys.Source, *lane]

	// visits counts the tries of a key in the low bits of a slot, under part of
	// its hash. A collision only loses a count.
	visits [1 << 20]atomic.Uint32
	seed   maphash.Seed
}

const (
	visitBits  = 0b111
	maxSources = 10_000
)

func newLanes() *lanes {
	return &lanes{
		known:      newLane(32, rate.Inf, 1),
		first:      newLane(32, 200, 500),
		again:      newLane(8, 50, 50),
		persistent: newLane(8, 50, 50),
		reserve:    newLane(32, 100, 200),
		shares:     otter.Must(&otter.Options[keys.Source, *lane]{MaximumSize: maxSources}),
		seed:       maphash.MakeSeed(),
	}
}

// share is the part of the reserve that one source may use.
func (l *lanes) share(source keys.Source) *lane {
	share, _ := l.shares.ComputeIfAbsent(source, func() (*lane, bool) {
		share := newLane(16, 2, 10)
		share.within, share.maxPending = l.reserve, 64
		return share, false
	})
	return share
}

// pick is the lane for a question, or nil if there is no room.
func (l *lanes) pick(q keys.Query, known bool) *lane {
	if known {
		if l.known.open() {
			return l.known
		}
		return nil
	}
	visits := l.visit(q.Digest)
	if l.first.idle() {
		return l.first
	}
	switch share := l.share(q.Source); {
	case share.open():
		return share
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
