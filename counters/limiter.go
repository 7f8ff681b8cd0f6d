package counters

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// DefaultMemory is enough for some 150,000 strangers.
const DefaultMemory = 64 << 20

var (
	// ErrUnavailable means that the store could not be used.
	ErrUnavailable = errors.New("the counter store is unavailable")
	// ErrContended means that other replicas' writes kept a decision from being made.
	ErrContended = errors.New("too many conflicting writes to one item")
)

// Options configure a [Limiter]. The zero value counts in this process alone.
type Options struct {
	Store Store
	Log   *slog.Logger
	// Memory is the most bytes spent on items that a [Stranger] owns. Past it,
	// the least recently used are forgotten here, though not in the Store.
	// Other items are as many as the known subjects, and stay until they expire.
	Memory int64
	Now    func() time.Time
}

// A Limiter is one replica's view of the counters.
//
// While the Store keeps an item, a limit of N admits exactly N over all the
// replicas. The price is a round trip to the Store for each admission, which
// concurrent requests for one item share. The Limiter remembers each item as it
// last saw it: that copy answers repeated refusals, decides while the Store is
// away, and refills the Store when an item is lost.
type Limiter struct {
	store Store
	log   *slog.Logger
	now   func() time.Time
	slots *slots
	marks markBoard
	tally tally

	stop       context.CancelFunc
	background sync.WaitGroup
}

type tally struct {
	commits, conflicts, appends, local, refills, badItems, clockSkews atomic.Uint64
}

// New starts a Limiter, with the Store's resets and blocks already in force.
func New(o Options) *Limiter {
	ctx, stop := context.WithCancel(context.Background())
	l := &Limiter{
		store: o.Store,
		log:   cmp.Or(o.Log, slog.Default()),
		now:   o.Now,
		slots: newSlots(cmp.Or(o.Memory, DefaultMemory)),
		stop:  stop,
	}
	if l.now == nil {
		l.now = time.Now
	}
	l.marks.current.Store(&Marks{})
	l.every(ctx, sweepInterval, func() { l.slots.sweep(l.clock()) })
	if l.store != nil {
		l.pollMarks()
		l.every(ctx, marksInterval, l.pollMarks)
		l.background.Go(func() { l.repairOnReconnect(ctx) })
	}
	return l
}

// Close ends the Limiter's background work. It leaves the Store open.
func (l *Limiter) Close() {
	l.stop()
	l.background.Wait()
}

func (l *Limiter) clock() int64 { return l.now().UnixMilli() }

func (l *Limiter) every(ctx context.Context, interval time.Duration, work func()) {
	l.background.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				work()
			case <-ctx.Done():
				return
			}
		}
	})
}

// Stats are totals since the Limiter started, and its present size.
type Stats struct {
	Commits        uint64 // writes that the Store accepted
	Conflicts      uint64 // writes that another replica's got ahead of
	Appends        uint64 // the commits that went to an item's log
	LocalDecisions uint64 // requests decided without a Store that should be there
	Refills        uint64 // items written back from this replica's copy
	BadItems       uint64 // reads of a damaged or newer item
	ClockSkews     uint64 // items found written too far in the future
	Evictions      uint64 // strangers' items forgotten for lack of memory
	Items, Bytes   int64
}

// Stats reads the Limiter's figures.
func (l *Limiter) Stats() Stats {
	t := &l.tally
	s := Stats{
		Commits: t.commits.Load(), Conflicts: t.conflicts.Load(), Appends: t.appends.Load(),
		LocalDecisions: t.local.Load(), Refills: t.refills.Load(),
		BadItems: t.badItems.Load(), ClockSkews: t.clockSkews.Load(),
	}
	s.Items, s.Bytes, s.Evictions = l.slots.size()
	return s
}
