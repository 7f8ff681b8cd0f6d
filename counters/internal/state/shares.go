package state

import (
	"cmp"
	"math"
	"slices"
	"unsafe"
)

const (
	// Older traffic weighs half as much after this many of a replica's own requests.
	shareHalfLife = 100
	// A replica that serves this much of a counter is taken to serve all of it.
	nearlyAll = 0.9
	// minShare leaves something to a subject that turns to a replica which it seldom used.
	minShare = 1.0 / 64
	// What others served before this replica first did is old news, and weighs at most this many requests.
	maxHeadStart = 8
)

// Shares say how much of each counter's recent traffic one replica has served. While it has
// no store, it takes that share of what is left. Counters that no other replica has charged
// are not listed. Shares are never stored, so their arithmetic is no part of the format.
type Shares struct{ list []share }

type share struct {
	id          uint32 // the high half of the counter's, which sorts alike
	mine, total float32
}

func shareID(counterID uint64) uint32 { return uint32(counterID >> 32) }

func (s *Shares) find(counterID uint64) (i int, found bool) {
	return slices.BinarySearchFunc(s.list, shareID(counterID), func(s share, id uint32) int { return cmp.Compare(s.id, id) })
}

// Empty says that this replica has served all that it knows of.
func (s *Shares) Empty() bool { return len(s.list) == 0 }

// Memory is the bytes of heap that the list holds.
func (s *Shares) Memory() int { return cap(s.list) * int(unsafe.Sizeof(share{})) }

// Observe adds the charges that were made between two reads of an item.
func (s *Shares) Observe(before, after *Item) {
	if len(s.list) > 2*len(after.counters)+8 {
		s.forgetAllBut(after)
	}
	earlier := before.counters
	for i := range after.counters {
		c, grown := &after.counters[i], after.counters[i].used
		for len(earlier) > 0 && earlier[0].id < c.id {
			earlier = earlier[1:]
		}
		if len(earlier) > 0 && earlier[0].id == c.id {
			grown = c.growthSince(&earlier[0], after.Written)
		}
		if grown <= 0 || c.expires <= before.Written {
			continue
		}
		at, found := s.find(c.id)
		if !found {
			s.list = slices.Insert(s.list, at, share{id: shareID(c.id)})
		}
		s.list[at].total += float32(grown)
	}
}

func (s *Shares) forgetAllBut(it *Item) {
	s.list = slices.DeleteFunc(s.list, func(sh share) bool {
		i, _ := it.find(uint64(sh.id) << 32)
		return i == len(it.counters) || shareID(it.counters[i].id) != sh.id
	})
}

// growthSince is about how much c has been charged since it was earlier.
func (c *counter) growthSince(earlier *counter, now int64) int64 {
	switch {
	case c.algorithm == Sliding:
		return c.withoutExpiredHits(now).used - earlier.withoutExpiredHits(now).used
	case c.algorithm == Bucket && earlier.expires > earlier.refilledAt:
		left := float64(earlier.expires-c.refilledAt) / float64(earlier.expires-earlier.refilledAt)
		return c.used - int64(math.Ceil(float64(earlier.used)*min(max(left, 0), 1)))
	case c.expires == earlier.expires:
		return c.used - earlier.used
	}
	return c.used
}

// Served adds a charge of this replica's. observed says that Observe has counted it too.
func (s *Shares) Served(op *ItemOp, observed bool) {
	for i := range op.Counters {
		c := &op.Counters[i]
		at, found := s.find(c.ID)
		if !found || c.ChargedUntil == 0 || c.Placement.Elsewhere() {
			continue
		}
		sh, cost := &s.list[at], float32(c.Cost)
		if !observed {
			sh.total += cost
		}
		if sh.mine == 0 {
			sh.total = min(sh.total, maxHeadStart*cost)
		}
		sh.mine += cost
		sh.total = min(sh.total, sh.mine/minShare)
		if sh.mine >= 2*shareHalfLife*cost {
			sh.mine, sh.total = sh.mine/2, sh.total/2
		}
	}
}

// ApplyAlone is [Item.Apply] for a replica that has no store, and an op with a Writer. The
// op is decided on an estimate, which also counts what the other replicas are presumably
// admitting meanwhile. The actual item gets only the true charges.
func (s *Shares) ApplyAlone(actual, estimate *Item, op *ItemOp, now int64) (changed bool) {
	estimate.Generation = actual.Generation
	if op.Action != Refund {
		if estimate.Check(op, now); op.Outcome != Fits {
			return false
		}
	}
	changed = actual.Apply(op, now)
	estimate.Apply(op, now)
	for i := range op.Counters {
		if c := &op.Counters[i]; op.Action == Charge && c.ChargedUntil != 0 && !c.Placement.Elsewhere() {
			// Working from the total spreads the rounding evenly.
			mine, presumed := actual.chargedBy(op.Writer, c, now), *c
			if presumed.Cost = s.others(c.ID, mine) - s.others(c.ID, mine-c.Cost); presumed.Cost > 0 {
				estimate.charge(&presumed, 0, now)
				c.Result = presumed.Result
			}
		}
	}
	return changed
}

func (it *Item) chargedBy(writer uint64, op *CounterOp, now int64) int64 {
	c, _ := it.counterFor(op, now)
	l := c.ledger.orEmpty()
	if i, found := l.find(writer); found {
		return l.parts[i].charged
	}
	return 0
}

// others is what the other replicas serve of a counter while this one serves the amount mine.
func (s *Shares) others(counterID uint64, mine int64) int64 {
	at, found := s.find(counterID)
	if !found || s.list[at].mine == 0 || s.list[at].mine >= nearlyAll*s.list[at].total {
		return 0
	}
	share := max(float64(s.list[at].mine/s.list[at].total), minShare)
	return int64(math.Round(float64(mine) * (1/share - 1)))
}
