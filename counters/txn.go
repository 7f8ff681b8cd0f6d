package counters

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

// A txn is one request's charges, sorted into an op for each item.
type txn struct {
	ctx            context.Context
	charges        []Charge
	fallback       Fallback
	ops            []*queuedOp
	spilled        []bool // for each charge: its counter was found to have an item of its own
	decidedLocally bool   // the store failed, and some op was decided without it
	scratch        scratch
}

func (l *Limiter) begin(ctx context.Context, charges []Charge, fallback Fallback) *txn {
	t := l.txns.Get().(*txn)
	t.ctx, t.charges, t.fallback, t.decidedLocally, t.ops = ctx, charges, fallback, false, t.ops[:0]
	t.spilled = append(t.spilled[:0], make([]bool, len(charges))...)
	return t
}

func (l *Limiter) end(t *txn) {
	if t.decidedLocally {
		l.totals.local.Add(1)
	}
	t.ctx, t.charges = nil, nil
	l.txns.Put(t)
}

// counterOps yields the counters of every op.
func (t *txn) counterOps(yield func(*state.CounterOp) bool) {
	for _, op := range t.ops {
		for i := range op.Counters {
			if !yield(&op.Counters[i]) {
				return
			}
		}
	}
}

// buildOps makes the ops, moving any counter that the last try found misplaced.
func (t *txn) buildOps() {
	for c := range t.counterOps {
		if c.Misplaced {
			t.spilled[c.Index] = c.Placement != state.Spilled
		}
	}
	t.ops = t.ops[:0]
	for i := range t.charges {
		c := &t.charges[i]
		// Narrow owners go first, and a spilled counter's item just before its owner's.
		order, placement := 2*int(c.Breadth)+1, state.Own
		if t.spilled[i] {
			t.opFor(itemID{c.Meter.policy, c.Subject}, order-1).add(c, i, state.Own)
			placement = state.Spilled
		} else if c.Subject != c.Owner {
			placement = state.Inline
		}
		t.opFor(itemID{c.Meter.policy, c.Owner}, order).add(c, i, placement)
	}
	slices.SortStableFunc(t.ops, func(a, b *queuedOp) int { return a.order - b.order })
}

// opFor finds or adds an item's op. It takes the highest order that it is given.
func (t *txn) opFor(item itemID, order int) *queuedOp {
	for _, op := range t.ops {
		if op.item == item {
			op.order = max(op.order, order)
			return op
		}
	}
	n := len(t.ops)
	t.ops = slices.Grow(t.ops, 1)[:n+1] // which may bring back an earlier request's op
	if t.ops[n] == nil {
		t.ops[n] = &queuedOp{txn: t, wake: make(chan bool, 1)}
	}
	op := t.ops[n]
	op.item, op.order, op.Counters = item, order, op.Counters[:0]
	return op
}

func (op *queuedOp) add(c *Charge, index int, placement state.Placement) {
	m := c.Meter
	limit := state.Limit{Algorithm: m.algorithm, Window: m.window.length, Size: min(c.Limit, MaxLimit), Reset: int64(c.Reset)}
	if m.algorithm == Bucket {
		limit.Rate, limit.Size = max(limit.Size, 1), min(c.Capacity(), MaxLimit)
	}
	op.Counters = append(op.Counters, state.CounterOp{
		Limit: limit, ID: m.id ^ binary.LittleEndian.Uint64(c.Subject.digest[:]),
		Cost: min(c.Cost, MaxLimit), Shadow: c.Shadow, Placement: placement, Index: index,
	})
}

// setSpilledExpiries prepares the op on an owner's item. A spilled counter has just been
// charged in an item of its own. The owner's item must learn when that counter expires,
// or it might find room before then, and open a second copy with a new quota.
func (t *txn) setSpilledExpiries(owner *queuedOp) {
	for i := range owner.Counters {
		if spilled := &owner.Counters[i]; spilled.Placement == state.Spilled {
			for c := range t.counterOps {
				if c.Index == spilled.Index && c != spilled {
					spilled.ChargedUntil = c.ChargedUntil
				}
			}
		}
	}
}

func (op *queuedOp) chargedAny() bool {
	return slices.ContainsFunc(op.Counters, func(c state.CounterOp) bool { return c.Placement != state.Spilled && c.ChargedUntil != 0 })
}

// report copies the counters' results to the charges.
func (t *txn) report(clock int64) {
	for c := range t.counterOps {
		if r := c.Result; c.Placement != state.Spilled {
			wait := time.Duration(max(r.Until-clock, 1)) * time.Millisecond
			t.charges[c.Index].Result = Result{Refused: r.Refused, Used: r.Used, Remaining: max(c.Size-r.Used, 0), Until: r.Until, Wait: wait}
		}
	}
}
