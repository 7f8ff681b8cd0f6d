package state

import (
	"slices"
	"sort"
	"unsafe"
)

const (
	// MaxSkew is how far another replica's clock may lead and still be followed.
	MaxSkew = 5000
	// An item is full once its counters may grow to fullSize stored bytes, at these estimates.
	fullSize    = 32 << 10
	counterSize = 32
	hitSize     = 2
)

// An Item is the counters that change together, in one atomic write.
type Item struct {
	// Generation is a random number, drawn when the item is created. A copy of another
	// generation comes from before a loss, and may hold charges that this one lacks.
	Generation uint64
	Written    int64 // the time of the last change
	KeptUntil  int64 // the store was asked to keep the item until then
	// spilledUntil is when the last Spilled counter expires. The item does not list them,
	// so until then it treats every new Inline counter as one that may have spilled.
	spilledUntil int64
	counters     []counter // sorted by id
	results      entryResults
}

// TimeAt is the time at which to apply an op: never before the last change, so that a
// window does not reopen as requests go back and forth between two replicas' clocks.
func (it *Item) TimeAt(clock int64) int64 { return max(clock, it.Written) }

func (it *Item) find(id uint64) (i int, found bool) {
	i = sort.Search(len(it.counters), func(i int) bool { return it.counters[i].id >= id })
	return i, i < len(it.counters) && it.counters[i].id == id
}

// counterFor is op's counter as it stands at now, and whether the item has it open.
func (it *Item) counterFor(op *CounterOp, now int64) (c counter, open bool) {
	c.id = op.ID
	if i, found := it.find(op.ID); found {
		c = it.counters[i]
	}
	return c.at(now, &op.Limit), c.expires > now
}

// put stores c. Adding a counter is also the occasion to drop the expired ones.
func (it *Item) put(c counter, now int64) {
	if i, found := it.find(c.id); found {
		it.counters[i] = c
	} else {
		it.counters = slices.Insert(it.counters, i, c)
		it.counters = slices.DeleteFunc(it.counters, func(c counter) bool { return c.expires <= now })
	}
}

// Check fills in op's results and outcome, and changes nothing in the item.
func (it *Item) Check(op *ItemOp, now int64) (shadowRefused bool) {
	op.Outcome = Fits
	for i := range op.Counters {
		c := &op.Counters[i]
		current, open := it.counterFor(c, now)
		c.Misplaced = c.Placement == Spilled && open || c.Placement == Inline && !open && it.full(c, now)
		c.Result = Result{}
		switch {
		case c.Misplaced || c.Algorithm == Calendar && c.CalendarEnd <= now:
			op.Outcome = Retry
		case c.Placement != Spilled:
			c.ChargedUntil, c.Result = 0, current.check(now, &c.Limit, c.Cost)
		}
		if c.Result.Refused && c.Shadow {
			shadowRefused = true
		} else if c.Result.Refused {
			op.Outcome = max(op.Outcome, Refused)
		}
	}
	return shadowRefused
}

// Apply carries out op, and says whether that changed the item. It is the only place
// where a request changes counters.
func (it *Item) Apply(op *ItemOp, now int64) (changed bool) {
	shadowRefused := false
	if op.Action != Refund {
		if shadowRefused = it.Check(op, now); op.Outcome != Fits || op.Action == Peek {
			return false
		}
	}
	for i := range op.Counters {
		switch c := &op.Counters[i]; {
		case c.Placement == Spilled:
			if op.Action == Charge && c.ChargedUntil > it.spilledUntil {
				it.spilledUntil, it.Written, changed = c.ChargedUntil, now, true
			}
		case c.Cost != 0 && (!c.Shadow || !shadowRefused):
			current, _ := it.counterFor(c, now)
			if op.Action == Refund {
				current.refund(now, &c.Limit, c.Cost, c.ChargedUntil)
			} else {
				current.charge(now, &c.Limit, c.Cost)
				c.ChargedUntil, c.Result = current.expires, current.check(now, &c.Limit, 0)
			}
			it.put(current, now)
			it.Written, changed = now, true
		}
	}
	return changed
}

// full says whether a new Inline counter like op's must spill to an item of its own.
// It assumes that every sliding counter will come to have as many hits as op's may.
func (it *Item) full(op *CounterOp, now int64) bool {
	if it.spilledUntil > now {
		return true
	}
	size, hits := 0, 0
	if op.Algorithm == Sliding {
		hits = int(min(op.Size, maxExactHits))
	}
	for i := range it.counters {
		if c := &it.counters[i]; c.expires > now {
			size += counterSize
			if c.algorithm == Sliding {
				size += hitSize * max(hits, len(c.hits))
			}
		}
	}
	return size >= fullSize
}

// Merge takes each counter that a replica's cached copy knows better, and says whether
// there was any. It keeps the higher of two counts, not their sum.
func (it *Item) Merge(cached *Item, now int64) (changed bool) {
	for _, c := range cached.counters {
		i, found := it.find(c.id)
		if c.expires > now && (!found || it.counters[i].expires <= now || c.supersedes(&it.counters[i], now)) {
			c.hits = slices.Clone(c.hits)
			it.put(c, now)
			it.Written, changed = now, true
		}
	}
	if cached.spilledUntil > max(it.spilledUntil, now) {
		it.spilledUntil, it.Written, changed = cached.spilledUntil, now, true
	}
	return changed
}

// Rewind moves an item written over MaxSkew in the future back to the clock, with its
// counts and the time left in its windows. It returns how far it moved, or 0.
func (it *Item) Rewind(clock int64) (lead int64) {
	if lead = it.Written - clock; lead <= MaxSkew {
		return 0
	}
	it.Written, it.KeptUntil, it.spilledUntil, it.results = clock, it.KeptUntil-lead, it.spilledUntil-lead, nil
	for i := range it.counters {
		c := &it.counters[i]
		c.expires, c.refilledAt = c.expires-lead, c.refilledAt-lead
		for j := range c.hits {
			c.hits[j].expires -= lead
		}
	}
	return lead
}

// Expires is when the item stops mattering.
func (it *Item) Expires() int64 {
	latest := it.spilledUntil
	for i := range it.counters {
		latest = max(latest, it.counters[i].expires)
	}
	return latest
}

// CopyFrom makes the item a deep copy of from, less the counters expired at now. It
// reuses the item's memory, as allocating would be most of a commit's cost.
func (it *Item) CopyFrom(from *Item, now int64) {
	counters, open := resized(it.counters, len(from.counters)), 0
	for i := range from.counters {
		if c, to := &from.counters[i], &counters[open]; c.expires > now {
			hits := to.hits[:0]
			hits = append(hits, c.hits...)
			*to = *c
			to.hits = hits
			open++
		}
	}
	results := it.results[:0]
	results = append(results, from.results...)
	*it = *from
	it.counters, it.results = counters[:open], results
}

// Clear empties the item, and keeps its memory for reuse.
func (it *Item) Clear() { *it = Item{counters: it.counters[:0], results: it.results[:0]} }

// resized is s with n elements, whose values are left over from earlier use.
func resized[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n, n+n/8)
	}
	return s[:n]
}

// Memory is the bytes of heap that the item holds.
func (it *Item) Memory() int {
	size := int(unsafe.Sizeof(*it)) + cap(it.counters)*int(unsafe.Sizeof(counter{})) + cap(it.results)
	for i := range it.counters {
		size += cap(it.counters[i].hits) * int(unsafe.Sizeof(hit{}))
	}
	return size
}
