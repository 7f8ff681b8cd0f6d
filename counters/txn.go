package counters

import (
	"cmp"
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
	places         []place // for each charge
	decidedLocally bool    // no node was left, and some op was decided without one
	scratch        scratch
}

func (l *Limiter) begin(ctx context.Context, charges []Charge, fallback Fallback) *txn {
	t := l.txns.Get().(*txn)
	t.ctx, t.charges, t.fallback, t.decidedLocally, t.ops = ctx, charges, fallback, false, t.ops[:0]
	t.places = t.places[:0]
	for i := range charges {
		t.places = append(t.places, l.usualPlace(&charges[i]))
	}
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

// buildOps makes an op for each item that the charges' places name.
func (t *txn) buildOps() {
	t.ops = t.ops[:0]
	for i := range t.charges {
		c, p := &t.charges[i], &t.places[i]
		// Narrow owners go first, and a spilled counter's item just before its owner's.
		order := 2*int(c.Breadth) + 1
		if p.placement.Elsewhere() {
			t.opFor(itemID{c.Meter.policy, c.Subject}, order-1).add(c, i, &place{})
		}
		t.opFor(itemID{c.Meter.policy, p.owner}, order).add(c, i, p)
	}
	slices.SortStableFunc(t.ops, func(a, b *queuedOp) int { return a.order - b.order })
}

// opFor finds or adds an item's op. It takes the highest order that it is given.
func (t *txn) opFor(item itemID, order int) *queuedOp {
	for _, op := range t.ops {
		if op.item.policy == item.policy && op.item.owner.digest == item.owner.digest {
			op.order = max(op.order, order)
			return op
		}
	}
	n := len(t.ops)
	t.ops = slices.Grow(t.ops, 1)[:n+1] // which may bring back an earlier request's op
	if t.ops[n] == nil {
		t.ops[n] = &queuedOp{wake: make(chan bool, 1)}
	}
	op := t.ops[n]
	*op = queuedOp{ItemOp: state.ItemOp{Counters: op.Counters[:0]}, txn: t, item: item, order: order, wake: op.wake}
	return op
}

func (op *queuedOp) add(c *Charge, index int, p *place) {
	op.Counters = append(op.Counters, c.counterOp())
	added := &op.Counters[len(op.Counters)-1]
	added.Index, added.Placement, added.Verified = index, p.placement, p.verified
	op.longLived = op.longLived || c.Meter.longLived()
	if p.carry != nil {
		op.carry = cmp.Or(op.carry, new(state.Item))
		op.carry.Merge(p.carry, p.carry.Written)
	}
	// Counters that clients can invent make even a key's item a matter for the budget.
	if c.Subject.class != bounded {
		op.item.owner = op.item.owner.Numerous()
	}
}

func (c *Charge) counterOp() state.CounterOp {
	m := c.Meter
	limit := state.Limit{Algorithm: m.algorithm, Window: m.window.length, Size: min(c.Limit, MaxLimit), Reset: int64(c.Reset)}
	if m.algorithm == Bucket {
		limit.Rate, limit.Size = max(limit.Size, 1), min(c.Capacity(), MaxLimit)
	}
	return state.CounterOp{Limit: limit, ID: m.id ^ binary.LittleEndian.Uint64(c.Subject.digest[:]), Cost: min(c.Cost, MaxLimit), Shadow: c.Shadow}
}

// setSpilledExpiries prepares the op on an owner's item. A spilled counter has just been
// charged in an item of its own. The owner's item must learn when that counter expires,
// or it might find room before then, and open a second copy with a new quota.
func (t *txn) setSpilledExpiries(owner *queuedOp) {
	for i := range owner.Counters {
		if spilled := &owner.Counters[i]; spilled.Placement.Elsewhere() {
			for c := range t.counterOps {
				if c.Index == spilled.Index && c != spilled {
					spilled.ChargedUntil = c.ChargedUntil
				}
			}
		}
	}
}

func (op *queuedOp) chargedAny() bool {
	return slices.ContainsFunc(op.Counters, func(c state.CounterOp) bool { return !c.Placement.Elsewhere() && c.ChargedUntil != 0 })
}

// report copies the counters' results to the charges.
func (t *txn) report(clock int64) {
	for c := range t.counterOps {
		if r := c.Result; !c.Placement.Elsewhere() {
			wait := time.Duration(max(r.Until-clock, 1)) * time.Millisecond
			t.charges[c.Index].Result = Result{Refused: r.Refused, Used: r.Used, Remaining: max(c.Size-r.Used, 0), Until: r.Until, Wait: wait}
		}
	}
}
