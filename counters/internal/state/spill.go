package state

import (
	"cmp"
	"slices"
)

// An item is full once its counters may grow to fullSize stored bytes, at these estimates.
const (
	fullSize    = 32 << 10
	counterSize = 32
	hitSize     = 2
)

// A listed counter has spilled to an item of its own, and is open there until this time.
type listed struct {
	id    uint64
	until int64
}

// full says whether the item lacks room for a new Inline counter like op's.
// It assumes that every sliding counter will come to have as many hits as op's may.
func (it *Item) full(op *CounterOp, now int64) bool {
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
	for _, l := range it.listed {
		size += counterSize * bit(l.until > now)
	}
	return size >= fullSize
}

func (it *Item) findListed(id uint64) (i int, found bool) {
	return slices.BinarySearchFunc(it.listed, id, func(l listed, id uint64) int { return cmp.Compare(l.id, id) })
}

// Spilling says whether any counter may have spilled from the item.
func (it *Item) Spilling(now int64) bool { return it.spilledUntil > now || len(it.listed) > 0 }

// mayHaveSpilled says whether a counter may be open in an item of its own.
func (it *Item) mayHaveSpilled(id uint64, now int64) bool {
	i, found := it.findListed(id)
	return it.spilledUntil > now || found && it.listed[i].until > now
}

// noteSpilled records how long op's counter is open elsewhere, and says whether that was news.
func (it *Item) noteSpilled(op *CounterOp) bool {
	if op.Placement == Listed {
		return it.list(listed{op.ID, op.ChargedUntil})
	}
	news := op.ChargedUntil > it.spilledUntil
	it.spilledUntil = max(it.spilledUntil, op.ChargedUntil)
	return news
}

func (it *Item) list(l listed) (news bool) {
	i, found := it.findListed(l.id)
	if l.until <= it.Written || found && it.listed[i].until >= l.until {
		return false
	}
	it.listed = slices.Concat(it.listed[:i], []listed{l}, it.listed[i+bit(found):])
	it.listed = slices.DeleteFunc(it.listed, func(l listed) bool { return l.until <= it.Written })
	return true
}

// encodeListed writes an id and a time for each listed counter that is still open.
func (it *Item) encodeListed() (b []byte) {
	for _, l := range it.listed {
		if l.until > it.Written {
			b = appendTime(appendID(b, l.id), l.until, it.Written)
		}
	}
	return b
}

func (it *Item) decodeListed(r *reader) {
	for r.more() {
		l := listed{r.id(), r.time(it.Written)}
		if last := len(it.listed) - 1; last >= 0 && l.id <= it.listed[last].id {
			r.fail()
		}
		it.listed = append(it.listed, l)
	}
}

// A Presence is what an item knows of where a counter is.
type Presence uint8

const (
	// Closed counters hold no count here.
	Closed Presence = iota
	// Open counters hold a count here, and nowhere else.
	Open
	// Unverified counters were opened here by a replica that may have missed another copy.
	Unverified
	// Doubled counters are Unverified, in an item that says that they may have spilled.
	Doubled
)

// Presence says whether op's counter is in the item.
func (it *Item) Presence(op *CounterOp, now int64) Presence {
	switch c, _ := it.counterFor(op, now); {
	case c.used == 0:
		return Closed
	case c.ledger == nil || !c.ledger.unverified:
		return Open
	case op.Placement == Inline && it.mayHaveSpilled(op.ID, now):
		return Doubled
	}
	return Unverified
}

// Extract returns an item that holds a copy of op's counter, to be merged into another.
func (it *Item) Extract(op *CounterOp, now int64) *Item {
	c, _ := it.counterFor(op, now)
	c.hits = slices.Clone(c.hits)
	return &Item{Written: now, counters: []counter{c}}
}
