package counters

import "github.com/cupo-ratelimit/cupo/counters/internal/state"

// A counter is open in one item at a time. That is its Owner's as a rule, but may be its
// Subject's, if the Owner's was full, or its OtherOwner's, if the policy has been edited.
// It stays in the item where it opened, so neither event restarts it.

// A place is where a txn sends one of its charges.
type place struct {
	owner     Subject
	placement state.Placement
	carry     *state.Item // a second copy of the counter, to be merged into this one
	// lost says that the last try did not find the counter where it was sent, and
	// located that the other items have been searched.
	lost, located bool
	verified      bool // see [state.CounterOp.Verified]
}

func (l *Limiter) usualPlace(c *Charge) place {
	// With no store, an item that is evicted is gone. So no key's item may hold counters
	// that clients invent, and be evicted for their sake.
	if len(l.nodes.all) == 0 && c.Subject.class == invented {
		return placeIn(c.Subject, c)
	}
	return placeIn(c.Owner, c)
}

func placeIn(owner Subject, c *Charge) place {
	if owner.digest == c.Subject.digest {
		return place{owner: owner, placement: state.Own}
	}
	return place{owner: owner, placement: state.Inline}
}

// mayHaveMoved says whether a counter is looked for in its other items before it is opened.
// That costs round trips, so for a short window it is done only after an edit.
func (c *Charge) mayHaveMoved(clock int64) bool {
	return c.OtherOwner != Subject{} && (c.Meter.longLived() || clock < c.MovedUntil)
}

// mustLocate sends op back undecided if any of its counters may be open in another item.
func (op *queuedOp) mustLocate(it *state.Item, clock int64) (lost bool) {
	if op.Action == state.Refund {
		return false
	}
	for i := range op.Counters {
		c := &op.Counters[i]
		p, mayHaveMoved := &op.txn.places[c.Index], op.txn.charges[c.Index].mayHaveMoved(clock)
		if p.located || p.placement.Elsewhere() || !mayHaveMoved && !it.Spilling(clock) {
			continue
		}
		if presence := it.Presence(c, it.TimeAt(clock)); presence == state.Doubled || presence != state.Open && mayHaveMoved {
			p.lost, lost = true, true
		}
	}
	if lost {
		op.Outcome = state.Retry
	}
	return lost
}

// relocate corrects the places of a txn whose last try was undecided.
func (l *Limiter) relocate(t *txn) error {
	for c := range t.counterOps {
		switch p := &t.places[c.Index]; {
		case p.lost:
			p.lost = false
			if err := l.locate(t, &t.charges[c.Index], p); err != nil {
				return err
			}
		case !c.Misplaced:
		case c.Placement.Elsewhere():
			p.placement = state.Inline
		case c.HasRoom:
			p.placement = state.Listed
		default:
			p.placement = state.Spilled
		}
	}
	return nil
}

// locate looks for a counter in its other items: among the cached copies first, which
// is enough for all but the first request, and then on the nodes.
func (l *Limiter) locate(t *txn, c *Charge, p *place) error {
	usual, others := p.owner, make([]Subject, 0, 2)
	for _, owner := range []Subject{c.Owner, c.OtherOwner, c.Subject} {
		if owner != (Subject{}) && owner.digest != usual.digest && (len(others) == 0 || owner.digest != others[0].digest) {
			others = append(others, owner)
		}
	}
	here, hereCopy := l.cachedCounter(usual, c)
	p.located = true
	for _, afresh := range []bool{false, true} {
		for _, owner := range others {
			if afresh {
				if err := l.peek(t, owner, c); err != nil && !c.Shadow {
					return err
				}
			}
			there, thereCopy := l.cachedCounter(owner, c)
			switch left := c.MovedUntil - l.clock(); {
			case there == state.Closed:
				continue
			case there != state.Open && here != state.Closed,
				// A sliding window or a bucket may never close. It must move before the search ends.
				!c.Meter.longLived() && left > 0 && left < longWindow:
				p.carry, p.verified = thereCopy, !t.decidedLocally
			default:
				*p = placeIn(owner, c)
				p.carry, p.located = hereCopy, true
			}
			return nil
		}
	}
	p.verified = here != state.Closed && !t.decidedLocally
	return nil
}

// cachedCounter says whether a counter is in the cached copy of an item, and copies it if so.
func (l *Limiter) cachedCounter(owner Subject, c *Charge) (presence state.Presence, copied *state.Item) {
	op := c.counterOp()
	l.cache.inspect(itemID{c.Meter.policy, owner}, func(e *cacheEntry) {
		now := e.item.TimeAt(l.clock())
		if presence = e.item.Presence(&op, now); presence != state.Closed {
			copied = e.item.Extract(&op, now)
		}
	})
	return presence, copied
}

// peek brings the cached copy of an item up to date, for the sake of a charge.
func (l *Limiter) peek(t *txn, owner Subject, c *Charge) error {
	reader := l.begin(t.ctx, nil, t.fallback)
	defer l.end(reader)
	op := reader.opFor(itemID{c.Meter.policy, owner}, 0)
	op.longLived = c.Meter.longLived()
	err := l.submit(op, state.Peek)
	t.decidedLocally, reader.decidedLocally = t.decidedLocally || reader.decidedLocally, false
	return err
}
