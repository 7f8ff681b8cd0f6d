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

// DefaultMemory is enough for the items of some 150,000 unbounded subjects.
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
	// Memory is the most bytes spent on caching items that an [Unbounded] subject owns. Past
	// it, the least recently used are forgotten here, though not in the Store. Other
	// items stay until they expire.
	Memory int64
	Now    func() time.Time // the Limiter's one clock; nil means time.Now
}

// A Limiter is one replica's view of the counters.
//
// While the Store keeps an item, a limit of N admits exactly N over all the replicas. The
// price is a round trip to the Store for each admission, which concurrent requests for one
// item share. The Limiter keeps a cached copy of each item, which answers repeated
// refusals, decides while the Store is down, and refills the Store when the item is lost.
type Limiter struct {
	store    Store
	logger   *slog.Logger
	now      func() time.Time
	cache    *cache
	controls controlSync
	txns     sync.Pool // of *txn, reused with their buffers so that a request allocates none
	totals   struct{ commits, conflicts, appends, local, refills, badItems, clockSkews atomic.Uint64 }

	stop       context.CancelFunc
	background sync.WaitGroup
}

// New starts a Limiter, with the Store's resets and blocks already in force.
func New(o Options) *Limiter {
	ctx, stop := context.WithCancel(context.Background())
	l := &Limiter{store: o.Store, logger: cmp.Or(o.Log, slog.Default()), now: o.Now, stop: stop}
	if l.now == nil {
		l.now = time.Now
	}
	l.cache = newCache(cmp.Or(o.Memory, DefaultMemory))
	l.txns.New = func() any { return new(txn) }
	l.controls.current.Store(&Controls{})
	runOn(ctx, &l.background, time.Tick(sweepInterval), func() { l.cache.sweep(l.clock()) })
	if l.store != nil {
		l.pollControls()
		runOn(ctx, &l.background, time.Tick(controlsInterval), l.pollControls)
		runOn(ctx, &l.background, l.store.Reconnected(), func() { l.refill(ctx) })
	}
	return l
}

// Close ends the Limiter's background work. It leaves the Store open.
func (l *Limiter) Close() {
	l.stop()
	l.background.Wait()
}

func (l *Limiter) clock() int64 { return l.now().UnixMilli() }

// runOn starts a goroutine that calls work after each event, until ctx ends.
func runOn[T any](ctx context.Context, group *sync.WaitGroup, events <-chan T, work func()) {
	group.Go(func() {
		for {
			select {
			case <-events:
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
	LocalDecisions uint64 // requests decided on the cached copy because the Store failed
	Refills        uint64 // items written back from the cached copy
	BadItems       uint64 // reads of a damaged or newer item
	ClockSkews     uint64 // items found written too far in the future
	Evictions      uint64 // unbounded subjects' items forgotten for lack of memory
	Items, Bytes   int64
}

// Stats reads the Limiter's figures.
func (l *Limiter) Stats() Stats {
	t := &l.totals
	s := Stats{
		Commits: t.commits.Load(), Conflicts: t.conflicts.Load(), Appends: t.appends.Load(),
		LocalDecisions: t.local.Load(), Refills: t.refills.Load(),
		BadItems: t.badItems.Load(), ClockSkews: t.clockSkews.Load(),
	}
	for sh := range l.cache.lockedShards {
		s.Items, s.Bytes, s.Evictions = s.Items+int64(len(sh.entries)), s.Bytes+sh.memory, s.Evictions+sh.evictions
	}
	return s
}

// Now reads the clock that the Limiter counts by.
func (l *Limiter) Now() time.Time { return l.now() }
