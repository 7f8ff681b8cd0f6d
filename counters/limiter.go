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
	// ErrUnavailable means that no node could be used.
	ErrUnavailable = errors.New("the counter store is unavailable")
	// ErrContended means that other replicas' writes kept a decision from being made.
	ErrContended = errors.New("too many conflicting writes to one item")
)

// Options configure a [Limiter]. The zero value counts in this process alone.
type Options struct {
	Nodes []Store
	Log   *slog.Logger
	// Memory is the most bytes spent on caching the items that hold any subject that is not
	// [Bounded]. Past it, the least recently used are forgotten here, though not by the
	// nodes. Other items stay until they expire.
	Memory int64
	Now    func() time.Time // the Limiter's one clock; nil means time.Now
}

// A Limiter is one replica's view of the counters.
//
// While any node is up, a limit of N admits exactly N over all the replicas. The price is
// a round trip for each admission, which concurrent requests for one item share. The
// Limiter keeps a cached copy of each item, which answers repeated refusals, refills a
// node that lacks the item, and decides when no node is left.
type Limiter struct {
	nodes     nodes
	logger    *slog.Logger
	now       func() time.Time
	startedAt int64
	cache     *cache
	controls  controlSync
	txns      sync.Pool // of *txn, reused with their buffers so that a request allocates none
	totals    struct{ commits, conflicts, appends, local, refills, badItems, clockSkews atomic.Uint64 }
	// rejoinedBy is when the other replicas will have written back what they admitted in the last outage.
	rejoinedBy atomic.Int64

	refillDue, adoptionDue signal
	stop                   context.CancelFunc
	background             sync.WaitGroup
}

// adoptionWait is how long New waits to adopt the items of replicas that have stopped.
// A large handover goes on in the background.
const adoptionWait = time.Second

// New starts a Limiter, with the nodes' resets and blocks already in force.
func New(o Options) *Limiter {
	ctx, stop := context.WithCancel(context.Background())
	l := &Limiter{logger: cmp.Or(o.Log, slog.Default()), now: o.Now, stop: stop, refillDue: newSignal(), adoptionDue: newSignal()}
	if l.now == nil {
		l.now = time.Now
	}
	l.startedAt, l.cache = l.clock(), newCache(cmp.Or(o.Memory, DefaultMemory))
	l.nodes.init(o.Nodes)
	l.txns.New = func() any { return new(txn) }
	l.controls.current.Store(&Controls{})
	runOn(ctx, &l.background, time.Tick(sweepInterval), func() { l.cache.sweep(l.clock(), l.nodes.allDown()) })
	if len(o.Nodes) == 0 {
		return l
	}

	_ = l.syncControls() // a node that is down has said so
	for _, n := range l.nodes.all {
		// The polls also serve as heartbeats, which find a node that has frozen while idle.
		runOn(ctx, &l.background, time.Tick(controlsInterval), func() { _ = l.syncControlsWith(n) })
		runOn(ctx, &l.background, n.Changed(), func() {
			l.nodes.noteSessions(l.clock())
			l.refillDue.raise()
			_ = l.syncControlsWith(n)
		})
	}
	runOn(ctx, &l.background, l.refillDue, func() { l.refill(ctx) })
	adopted := newSignal()
	l.adoptionDue.raise()
	runOn(ctx, &l.background, l.adoptionDue, func() {
		l.adopt(ctx)
		adopted.raise()
	})
	select {
	case <-adopted:
	case <-time.After(adoptionWait):
	}
	return l
}

// Close ends the Limiter's background work. It leaves the nodes open. A replica that is
// stopping for good should call [Limiter.HandOver] first.
func (l *Limiter) Close() {
	l.stop()
	l.background.Wait()
}

func (l *Limiter) clock() int64 { return l.now().UnixMilli() }

// A signal is a request for background work. Any number made meanwhile count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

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
	Commits        uint64 // writes that a node accepted
	Conflicts      uint64 // writes that another replica's got ahead of
	Appends        uint64 // the commits that went to an item's log
	LocalDecisions uint64 // requests decided on the cached copy because no node was left
	Refills        uint64 // items written back from the cached copy
	BadItems       uint64 // reads of a damaged or newer item
	ClockSkews     uint64 // items found written too far in the future
	Evictions      uint64 // items forgotten for lack of memory
	Changes        uint64 // grows whenever a cached copy changes
	Items, Bytes   int64
}

// Stats reads the Limiter's figures.
func (l *Limiter) Stats() Stats {
	t := &l.totals
	s := Stats{
		Commits: t.commits.Load(), Conflicts: t.conflicts.Load(), Appends: t.appends.Load(),
		LocalDecisions: t.local.Load(), Refills: t.refills.Load(),
		BadItems: t.badItems.Load(), ClockSkews: t.clockSkews.Load(), Evictions: l.cache.evictions.Load(),
	}
	for sh := range l.cache.lockedShards {
		s.Changes += sh.changes
		for _, entries := range sh.entries {
			s.Items += int64(len(entries))
		}
	}
	for class := range classCount {
		s.Bytes += l.cache.memory[class].Load()
	}
	return s
}

// Now reads the clock that the Limiter counts by.
func (l *Limiter) Now() time.Time { return l.now() }
