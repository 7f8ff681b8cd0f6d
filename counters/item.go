package counters

import (
	"slices"
)

const (
	// crowdedSize is the stored size, in bytes, that an item's lodgers may be
	// expected to reach. Later ones go to items of their own.
	crowdedSize = 32 << 10
	counterSize = 32
	hitSize     = 2

	// maxSkew is how far another replica's clock may lead and still be followed.
	maxSkew = 5 * second
)

// An item is the counters that change together, in one atomic write.
type item struct {
	// generation is drawn when an item is created. A copy of another generation
	// comes from before a loss, and may know of charges that this one lacks.
	generation uint64
	written    int64
	// keptUntil is how long the store was asked to keep the item.
	keptUntil int64
	// spilledUntil is when the last of its away counters expires. Until then it
	// takes in no new lodger, as it cannot tell which of them are away.
	spilledUntil int64
	counters     []counter // by id
	receipts     receipts
}

// timeFor is the time of an attempt: never before the last write, so that a
// window does not reopen as requests go back and forth between two clocks.
func (it *item) timeFor(clock int64) int64 { return max(clock, it.written) }

func (it *item) find(id uint64) (int, bool) {
	// By hand, because slices.BinarySearchFunc copies a counter for each probe.
	low, high := 0, len(it.counters)
	for low < high {
		if middle := (low + high) / 2; it.counters[middle].id < id {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(it.counters) && it.counters[low].id == id
}

// counterFor is d's counter as it stands at now, and whether the item has it open.
func (it *item) counterFor(d *demand, now int64) (c counter, open bool) {
	c.id = d.counter
	if i, found := it.find(d.counter); found {
		c = it.counters[i]
	}
	return c.at(now, &d.rule), c.expires > now
}

func (it *item) put(c counter, now int64) {
	i, found := it.find(c.id)
	if found {
		it.counters[i] = c
		return
	}
	it.counters = slices.Insert(it.counters, i, c)
	it.dropClosed(now)
}

func (it *item) dropClosed(now int64) {
	it.counters = slices.DeleteFunc(it.counters, func(c counter) bool { return c.expires <= now })
}

// judge fills in the claim's results and outcome, and changes nothing in the item.
func (it *item) judge(c *claim, now int64) (shadowRefused bool) {
	c.outcome = fits
	for i := range c.demands {
		d := &c.demands[i]
		current, open := it.counterFor(d, now)
		d.misplaced = d.place == away && open || d.place == lodger && !open && it.crowded(d, now)
		d.result = Result{}
		switch {
		case d.misplaced || d.algorithm == Calendar && d.closes <= now:
			c.outcome = replan
		case d.place != away:
			d.charged = 0
			d.result = current.judge(now, &d.rule, d.cost)
		}
		if d.result.Refused && d.shadow {
			shadowRefused = true
		} else if d.result.Refused {
			c.outcome = max(c.outcome, refused)
		}
	}
	return shadowRefused
}

// apply carries out a claim, and says whether that changed the item. It is the
// only place where a request changes counters.
func (it *item) apply(c *claim, now int64) (changed bool) {
	shadowRefused := false
	if c.action != giveBack {
		if shadowRefused = it.judge(c, now); c.outcome != fits || c.action == look {
			return false
		}
	}
	for i := range c.demands {
		d := &c.demands[i]
		if d.place == away {
			if c.action == take && d.charged > it.spilledUntil {
				it.spilledUntil, changed = d.charged, true
			}
			continue
		}
		if d.cost == 0 || d.shadow && shadowRefused {
			continue
		}
		current, _ := it.counterFor(d, now)
		if c.action == giveBack {
			current.giveBack(now, &d.rule, d.cost, d.charged)
		} else {
			current.take(now, &d.rule, d.cost)
			d.charged, d.result = current.expires, current.judge(now, &d.rule, 0)
		}
		it.put(current, now)
		changed = true
	}
	if changed {
		it.written = now
	}
	return changed
}

// crowded says whether a new lodger like d must go to an item of its own.
// Sliding logs are weighed as if they were to grow as long as d's may.
func (it *item) crowded(d *demand, now int64) bool {
	if it.spilledUntil > now {
		return true
	}
	hits := 0
	if d.algorithm == Sliding {
		hits = int(min(d.size, exactLog))
	}
	size := 0
	for i := range it.counters {
		if c := &it.counters[i]; c.expires > now {
			size += counterSize
			if c.algorithm == Sliding {
				size += hitSize * max(hits, len(c.log))
			}
		}
	}
	return size >= crowdedSize
}

// copyFrom makes it a copy of from that shares nothing, less the counters closed
// at now. It reuses its own room: fresh memory would be most of a commit's cost.
func (it *item) copyFrom(from *item, now int64) {
	counters, receipts := resized(it.counters, len(from.counters)), it.receipts[:0]
	receipts = append(receipts, from.receipts...)
	open := 0
	for i := range from.counters {
		if c := &from.counters[i]; c.expires > now {
			counters[open].copyFrom(c)
			open++
		}
	}
	*it = *from
	it.counters, it.receipts = counters[:open], receipts
}

func (c *counter) copyFrom(from *counter) {
	log := c.log[:0]
	log = append(log, from.log...)
	*c = *from
	c.log = log
}

// resized is s with n elements, whose values are left over from earlier use.
func resized[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n, n+n/8)
	}
	return s[:n]
}

// merge takes in whatever a backup knows better, and says if there was any. It
// keeps the higher of two counts, not their sum, so nothing is charged twice.
func (it *item) merge(backup *item, now int64) (changed bool) {
	for i := range backup.counters {
		ours := &backup.counters[i]
		if ours.expires <= now {
			continue
		}
		if j, found := it.find(ours.id); !found || it.counters[j].expires <= now || ours.outranks(&it.counters[j], now) {
			var c counter
			c.copyFrom(ours)
			it.put(c, now)
			changed = true
		}
	}
	if backup.spilledUntil > max(it.spilledUntil, now) {
		it.spilledUntil, changed = backup.spilledUntil, true
	}
	if changed {
		it.written = now
	}
	return changed
}

// rewind moves an item written too far in the future back to the clock, with
// its counts and the time left in its windows, and says whether it did.
func (it *item) rewind(clock int64) bool {
	lead := it.written - clock
	if lead <= maxSkew {
		return false
	}
	it.written, it.keptUntil, it.spilledUntil, it.receipts = clock, it.keptUntil-lead, it.spilledUntil-lead, nil
	for i := range it.counters {
		c := &it.counters[i]
		c.expires, c.refilledAt = c.expires-lead, c.refilledAt-lead
		for j := range c.log {
			c.log[j].expires -= lead
		}
	}
	return true
}

// expires is when the item stops mattering.
func (it *item) expires() int64 {
	latest := it.spilledUntil
	for i := range it.counters {
		latest = max(latest, it.counters[i].expires)
	}
	return latest
}

// coarsen halves every sliding log, moving each dropped hit to the next one's expiry.
func (it *item) coarsen() {
	for i := range it.counters {
		c := &it.counters[i]
		halved := c.log[:0]
		for pair := range slices.Chunk(c.log, 2) {
			merged := pair[len(pair)-1]
			if len(pair) == 2 {
				merged.amount += pair[0].amount
			}
			halved = append(halved, merged)
		}
		c.log = halved
	}
}
