package state

import (
	"cmp"
	"slices"
)

// Merge takes in what another copy of the item knows, and says whether there was anything.
// Copies can be merged in any order and any number of times, and no charge counts twice.
func (it *Item) Merge(other *Item, now int64) (changed bool) {
	now = other.TimeAt(now)
	for _, theirs := range other.counters {
		if theirs.expires <= now {
			continue
		}
		merged, news := theirs, true
		if i, found := it.find(theirs.id); found && it.counters[i].expires > now {
			merged, news = mergeCounters(it.counters[i], theirs, now)
		}
		if news {
			merged.hits, changed = slices.Clone(merged.hits), true
			it.put(merged, now)
		}
	}
	for _, l := range other.listed {
		changed = l.until > now && it.list(l) || changed
	}
	if other.spilledUntil > max(it.spilledUntil, now) {
		it.spilledUntil, changed = other.spilledUntil, true
	}
	if changed {
		it.Written = now
	}
	return changed
}

// mergeCounters joins two open copies of a counter, and says whether that differs from ours.
//
// Each copy gives a lower bound on the truth: its own count, and the recorded charges
// that it lacks. The higher bound is kept. With no ledgers, that is the higher count.
func mergeCounters(ours, theirs counter, now int64) (merged counter, news bool) {
	if ours.reset != theirs.reset || ours.algorithm != theirs.algorithm {
		return theirs, theirs.reset > ours.reset
	}
	if ours.ledger == nil && theirs.ledger == nil {
		if ours.algorithm == Bucket {
			return theirs, theirs.expires > ours.expires // the emptier bucket is full later
		}
		return theirs, theirs.withoutExpiredHits(now).used > ours.withoutExpiredHits(now).used
	}
	ourLedger, theirLedger := ours.ledger.orEmpty(), theirs.ledger.orEmpty()
	both := ourLedger.union(theirLedger)
	limit := &Limit{Algorithm: ours.algorithm, Window: max(both.window, MinWindow), Rate: max(both.rate, 1)}
	ours, theirs = ours.at(now, limit), theirs.at(now, limit)
	// Recorded charges may have stopped counting since, so a copy can lack only what the other holds.
	weLack, theyLack := min(both.beyond(ourLedger), theirs.used), min(both.beyond(theirLedger), ours.used)

	// Of equal bounds, the copy that needs less mending has the truer window.
	theyLead := cmp.Or(cmp.Compare(theirs.used+theyLack, ours.used+weLack), cmp.Compare(abs(weLack), abs(theyLack))) > 0
	if theyLead {
		ours, theirs, weLack = theirs, ours, theyLack
	}
	if weLack = min(weLack, maxField/2-ours.used); weLack > 0 {
		ours.addFrom(theirs, weLack, now, limit)
	}
	ours.ledger = both
	return ours, theyLead || weLack > 0 || !both.equal(ourLedger)
}

// addFrom adds the latest amount of what other holds to c.
func (c *counter) addFrom(other counter, amount, now int64, l *Limit) {
	c.used += amount
	if c.algorithm == Bucket {
		c.expires = max(now, c.refilledAt) + l.refillTime(c.used, c.part)
	}
	if c.algorithm == Sliding {
		c.hits = slices.Clone(c.hits)
		for _, h := range slices.Backward(other.hits) {
			if h.amount = min(h.amount, amount); h.amount > 0 {
				c.hits, amount = append(c.hits, h), amount-h.amount
			}
		}
		slices.SortStableFunc(c.hits, func(a, b hit) int { return cmp.Compare(a.expires, b.expires) })
		c.expires = c.hits[len(c.hits)-1].expires
	}
}

func abs(n int64) int64 { return max(n, -n) }
