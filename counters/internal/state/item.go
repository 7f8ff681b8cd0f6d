package state

import (
	"slices"
	"sort"
	"unsafe"
)

// MaxSkew is how far another replica's clock may lead and still be followed.
const MaxSkew = 5000

// An Item is the counters that change together, in one atomic write.
type Item struct {
	// Generation names one unbroken history. It is drawn anew whenever two histories may
	// part or meet: when an item is created, changed without the store, or merged.
	Generation uint64
	Written    int64 // the time of the last change
	KeptUntil  int64 // the store was asked to keep the item until then
	// spilledUntil is when the last Spilled counter expires. The item does not list them,
	// so until then it treats every new Inline counter as one that may have spilled.
	spilledUntil int64
	listed       []listed  // sorted by id, and replaced rather than changed
	counters     []counter // sorted by id
	results      entryResults
}

// TimeAt is the time at which to apply an op: never before the last change, so that a
// window does not reopen as requests go back and forth between two replicas' clocks.
func (it *Item) TimeAt(clock int64) int64 { return max(clock, it.Written) }

// NewGeneration makes a Generation, or an [ItemOp.Writer], from the clock and a random
// number. Later ones are greater.
func NewGeneration(clock int64, random uint64) uint64 {
	return uint64(clock)<<randomBits | random>>(64-randomBits)
}

const randomBits = 22

// Born is when the item's generation was drawn.
func (it *Item) Born() int64 { return int64(it.Generation >> randomBits) }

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
func (it *Item) Check(op *ItemOp, now int64) {
	op.Outcome = Fits
	for i := range op.Counters {
		c := &op.Counters[i]
		current, open := it.counterFor(c, now)
		c.Misplaced, c.Result = open && c.Placement.Elsewhere(), Result{}
		if c.Placement == Inline && !open {
			c.HasRoom = !it.full(c, now)
			c.Misplaced = !c.HasRoom || it.mayHaveSpilled(c.ID, now)
		}
		switch {
		case c.Misplaced || c.Algorithm == Calendar && c.CalendarEnd <= now:
			op.Outcome = Retry
		case !c.Placement.Elsewhere():
			c.ChargedUntil, c.Result = 0, current.check(now, &c.Limit, c.Cost)
		}
		if c.Result.Refused && !c.Shadow && op.Action != Overdraw {
			op.Outcome = max(op.Outcome, Refused)
		}
	}
}

// Apply carries out op, and says whether that changed the item. It is the only place
// where a request changes counters.
//
// A shadow counter is charged if it fits. The first release instead charges none of an op's
// shadows if one refuses, so the two replay an entry differently. That needs no new format,
// as no verdict depends on a shadow.
func (it *Item) Apply(op *ItemOp, now int64) (changed bool) {
	if op.Action == Refund {
		return it.refund(op, now)
	}
	if it.Check(op, now); op.Outcome != Fits || op.Action == Peek {
		return false
	}
	op.Generation = it.Generation
	for i := range op.Counters {
		c := &op.Counters[i]
		if c.Placement.Elsewhere() {
			changed = it.noteSpilled(c) || changed
		} else if c.Cost != 0 && (!c.Result.Refused || op.Action == Overdraw) {
			it.charge(c, op.Writer, now)
			changed = true
		}
	}
	if changed {
		it.Written = now
	}
	return changed
}

func (it *Item) charge(op *CounterOp, writer uint64, now int64) {
	c, _ := it.counterFor(op, now)
	// Only overdrafts can reach the bound, which keeps the count within what can be stored.
	if cost := min(op.Cost, maxField/2-c.used); cost > 0 {
		c.ledger = c.ledger.record(part{writer: writer, charged: cost}, op, c.used == 0)
		c.charge(now, &op.Limit, cost)
	}
	op.ChargedUntil, op.Result = c.expires, c.check(now, &op.Limit, 0)
	it.put(c, now)
}

func (it *Item) refund(op *ItemOp, now int64) (changed bool) {
	if op.Generation != it.Generation {
		return false
	}
	for i := range op.Counters {
		if r := &op.Counters[i]; !r.Placement.Elsewhere() && r.Cost != 0 {
			c, _ := it.counterFor(r, now)
			if c.refund(now, &r.Limit, r.Cost, r.ChargedUntil) {
				c.ledger = c.ledger.record(part{writer: op.Writer, refunded: r.Cost}, r, false)
			}
			it.put(c, now)
			it.Written, changed = now, true
		}
	}
	return changed
}

// Rewind brings an item that was written over MaxSkew in the future back to the clock,
// and returns how far ahead it was, or 0.
//
// What has longer to run than that lead keeps its end, so it loses nothing however often
// the two clocks take turns. The rest is moved back by the lead, with the time that it had
// left. Either way, no wait is more than doubled.
func (it *Item) Rewind(clock int64) (lead int64) {
	if lead = it.Written - clock; lead <= MaxSkew {
		return 0
	}
	shift := func(end int64) int64 { return rewindBy(end-it.Written, lead) }
	for i := range it.counters {
		c := &it.counters[i]
		by := shift(c.expires)
		c.expires, c.refilledAt = c.expires-by, c.refilledAt-by
		for j := range c.hits {
			c.hits[j].expires -= by
		}
	}
	it.listed = slices.Clone(it.listed)
	for i := range it.listed {
		it.listed[i].until -= shift(it.listed[i].until)
	}
	it.spilledUntil -= shift(it.spilledUntil)
	it.Written, it.KeptUntil = clock, it.KeptUntil-lead
	return lead
}

// rewindBy is how far Rewind moves something that has this long left to run.
func rewindBy(left, lead int64) int64 { return lead * int64(bit(lead > MaxSkew && left <= lead)) }

// Expires is when the item stops mattering.
func (it *Item) Expires() int64 {
	latest := it.spilledUntil
	for _, l := range it.listed {
		latest = max(latest, l.until)
	}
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
		size += cap(it.counters[i].hits)*int(unsafe.Sizeof(hit{})) + it.counters[i].ledger.memory()
	}
	return size + cap(it.listed)*int(unsafe.Sizeof(listed{}))
}
