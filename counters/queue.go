package counters

import (
	"errors"
	"slices"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

const (
	// cacheTrustedFor is how long a cached copy may refuse requests without asking the store.
	cacheTrustedFor = 100
	// maxBatch bounds the ops of one commit, and so the size of a log entry.
	maxBatch = 256
)

var errLeaderPanicked = errors.New("the commit that carried this request panicked")

// A queuedOp is an op on its way to its item.
type queuedOp struct {
	state.ItemOp
	txn   *txn
	item  itemID
	order int // within the txn, lowest first
	extras
	err  error
	next *queuedOp // in the cache entry's queue
	wake chan bool // true: lead the next commit; false: the op is decided
}

// extras are what an op asks of its item, besides its counters.
type extras struct {
	carry *state.Item // if not nil, it is merged in first
	// longLived says that the item is worth looking for on every node, and regather that
	// this should be done again.
	longLived, regather bool
}

// cancelled fails an op whose request has ended, unless it is a refund, which is still owed.
func (op *queuedOp) cancelled() bool {
	if op.err = op.txn.ctx.Err(); op.Action == state.Refund {
		op.err = nil
	}
	return op.err != nil
}

// onlyShadows says whether the request can do without the op.
func (op *queuedOp) onlyShadows() bool {
	return len(op.Counters) > 0 && !slices.ContainsFunc(op.Counters, func(c state.CounterOp) bool { return !c.Shadow })
}

// at returns the op as it is to be applied at now, with its calendar windows worked out.
func (op *queuedOp) at(now int64) *state.ItemOp {
	for i := range op.Counters {
		if c := &op.Counters[i]; c.Algorithm == Calendar {
			m := op.txn.charges[c.Index].Meter
			c.CalendarEnd = m.window.calendarEnd(now, m.zone)
		}
	}
	return &op.ItemOp
}

// submit sends an op to its item and waits for the outcome.
//
// This is group commit: a replica has one commit in flight for each item, led by one of
// the requests that it carries. Ops that arrive meanwhile queue for the next.
func (l *Limiter) submit(op *queuedOp, action state.Action) error {
	op.Action = action
	if op.cancelled() {
		return op.err
	}
	sh := l.cache.shardOf(op.item)
	if e, leads := l.answerOrQueue(sh, op); e != nil && (leads || <-op.wake) {
		l.lead(sh, e, op)
	}
	l.cache.trim()
	return op.err
}

// answerOrQueue returns the entry at which it queued op, or nil if the cached copy answered.
func (l *Limiter) answerOrQueue(sh *shard, op *queuedOp) (queuedAt *cacheEntry, leads bool) {
	sh.Lock()
	defer sh.Unlock()
	clock := l.clock()
	e := sh.acquire(op.item, clock)
	defer sh.release(e)
	e.longLived = e.longLived || op.longLived
	if len(l.nodes.all) == 0 {
		l.decideInProcess(sh, e, op, clock)
		return nil, false
	}
	age := clock - e.confirmedAt
	if age >= 0 && age < cacheTrustedFor && op.Action != state.Refund && op.carry == nil {
		if op.mustLocate(e.item, clock) || !e.fits(op, clock) || op.Action == state.Peek {
			return nil, false
		}
	}
	op.next = nil
	if e.first == nil {
		e.first = op
	} else {
		e.last.next = op
	}
	e.last = op
	leads, e.busy = !e.busy, true
	return e, leads
}

// decideInProcess is the whole of a commit, for a Limiter with no store.
func (l *Limiter) decideInProcess(sh *shard, e *cacheEntry, op *queuedOp, clock int64) {
	changed := l.rewind(e.item, clock)
	now := e.item.TimeAt(clock)
	changed = op.carry != nil && e.item.Merge(op.carry, now) || changed
	if !op.mustLocate(e.item, clock) && e.item.Apply(op.at(now), now) || changed {
		sh.changed(e, nil)
	}
}

// cachedCopyRefuses says whether op does not fit the cached copy of its item, however old.
func (l *Limiter) cachedCopyRefuses(op *queuedOp) (refuses bool) {
	l.cache.inspect(op.item, func(e *cacheEntry) { refuses = !e.fits(op, l.clock()) })
	return refuses
}

// fits fills in op's results from the cached copy, and changes nothing in it.
func (e *cacheEntry) fits(op *queuedOp, clock int64) bool {
	now := e.item.TimeAt(clock)
	e.item.Check(op.at(now), now)
	return op.Outcome == state.Fits
}

// lead commits the head of the queue, which starts with the leader's own op. Then it
// wakes the other requests in that batch, and the leader of the next commit.
func (l *Limiter) lead(sh *shard, e *cacheEntry, leader *queuedOp) {
	c := commit{Limiter: l, shard: sh, entry: e, syncState: &e.sync, scratch: &leader.txn.scratch, name: leader.item.name()}
	sh.Lock()
	for c.batch = c.batch[:0]; e.first != nil && len(c.batch) < maxBatch; e.first = e.first.next {
		c.batch = append(c.batch, e.first)
	}
	c.longLived = e.longLived
	sh.Unlock()

	err := errLeaderPanicked
	defer func() {
		for _, op := range c.pending {
			op.err = err
		}
		sh.Lock()
		successor := e.first
		if e.busy = successor != nil; !e.busy {
			e.last = nil
			sh.release(e)
		}
		sh.Unlock()
		for _, op := range c.batch[1:] {
			op.wake <- false
		}
		if successor != nil {
			successor.wake <- true // last, so that the scheduler runs it first
		}
	}()
	err = c.run()
}
