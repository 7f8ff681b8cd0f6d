package counters

import (
	"slices"
	"unsafe"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

// sharing is what a replica knows of an item that other replicas charge too.
type sharing struct {
	shares state.Shares
	// estimate is the item as it would be with the other replicas' charges, while no node is left.
	estimate *state.Item
}

func (s *sharing) memory() int {
	if s == nil {
		return 0
	}
	size := int(unsafe.Sizeof(*s)) + s.shares.Memory()
	if s.estimate != nil {
		size += s.estimate.Memory()
	}
	return size
}

func (s *sharing) dropEstimate() {
	if s != nil {
		s.estimate = nil
	}
}

// rejoinTime is how long the replicas may take to write back what they admitted alone.
const rejoinTime = 2 * second

// learning says whether the next read of the item will be a fair sample of who serves it.
// Just after this replica has served it alone, it is not: it brings all that the others
// admitted meanwhile and none of this one's part, which would shrink its share.
func (c *commit) learning() bool {
	c.rejoining = c.rejoining && c.entry.confirmedAt < c.rejoinedBy.Load()
	return !c.rejoining
}

// observe notes what was charged between the cached copy and a later read.
func (e *cacheEntry) observe(later *state.Item) {
	if e.sharing != nil {
		e.sharing.shares.Observe(e.item, later)
		return
	}
	var shares state.Shares
	if shares.Observe(e.item, later); !shares.Empty() {
		e.sharing = &sharing{shares: shares}
	}
}

// served ends the pending ops, which the node has taken. observed says that the cached
// copy got their charges by a read.
func (c *commit) served(observed bool) {
	if c.entry.sharing != nil && c.learning() {
		for _, op := range c.pending {
			if op.Action == state.Charge && op.Outcome == state.Fits {
				c.entry.sharing.shares.Served(&op.ItemOp, observed)
			}
		}
	}
	c.pending = c.pending[:0]
}

// decideInDoubt decides ops whose write got no reply. They are never sent again, but applied
// to the cached copy just as they were sent. If the write did arrive, both copies now hold
// their charges in the same part of the ledger, or in none, and a merge counts them once.
func (c *commit) decideInDoubt() {
	c.shard.Lock()
	defer c.shard.Unlock()
	for _, op := range c.pending {
		c.applyToCopy(op, nil)
	}
	c.pending, c.inDoubt, c.forked = c.pending[:0], false, false
}

// decideAlone decides the pending ops when no node is left. Their charges are recorded as
// this replica's own, so that they are added to the others' when a node is back.
func (c *commit) decideAlone() {
	c.shard.Lock()
	defer c.shard.Unlock()
	if !c.alone {
		// A counter may close here and open again, so an earlier part would not only grow.
		c.alone, c.writer = true, 0
	}
	for _, op := range c.pending {
		if op.txn.fallback == Fail && op.Action == state.Charge {
			op.err = ErrUnavailable
			continue
		}
		op.txn.decidedLocally = true
		if c.inDoubt {
			c.applyToCopy(op, nil)
		} else if op.Writer = c.ownWriter(); !op.mustLocate(c.entry.item, c.clock()) {
			c.applyToCopy(op, c.entry.sharing)
		}
	}
	c.pending = c.pending[:0]
}

// applyToCopy applies an op to the cached copy alone, within this replica's share if that
// is given. The caller holds the shard's lock.
func (c *commit) applyToCopy(op *queuedOp, s *sharing) {
	clock, cached := c.clock(), c.entry.item
	if c.rewind(cached, clock) {
		c.entry.sharing.dropEstimate()
		c.shard.changed(c.entry, nil)
	}
	now := cached.TimeAt(clock)
	var changed bool
	if costs := slices.ContainsFunc(op.Counters, func(c state.CounterOp) bool { return c.Cost > 0 }); s != nil && costs {
		if s.estimate == nil {
			s.estimate = new(state.Item)
			s.estimate.CopyFrom(cached, now)
		}
		changed = s.shares.ApplyAlone(cached, s.estimate, op.at(now), now)
	} else {
		changed = cached.Apply(op.at(now), now)
	}
	if !changed {
		return
	}
	if !c.dirty || c.inDoubt && !c.forked { // the copy's generation is the node's, or was sent to it
		c.dirty, c.forked, cached.Generation = true, true, c.newGeneration()
		op.Generation = cached.Generation
	}
	c.shard.changed(c.entry, nil)
}
