package counters

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// maxAttempts bounds a commit whose requests have no deadline.
	maxAttempts = 64
	// aloneEnough is how many reads in a row must find no other replica's write
	// before a commit skips its first read.
	aloneEnough = 2
	// contendedFor is how long after a conflict commits go straight to the log.
	contendedFor = second
	// An append does not prolong an item's life, so each swap asks for this much more.
	lifeSlack = 10 * second
)

// A link is how a slot stands with the store.
type link struct {
	version Version
	sum     uint64 // of the value last read or written
	logSize int
	tag     uint64 // of the last entry sent to the log
	// blind: version is the latest that this replica can know of, so a write may
	// be tried without a read. A new slot guesses that there is no item yet.
	blind bool
	// unsaved: the slot holds charges that the store may lack.
	unsaved bool
	// strayEntry: an append got no reply, and may yet arrive. Its charges are in
	// the slot too, so the next swap starts a generation that will ignore it.
	strayEntry  bool
	alone       uint8
	lostFolds   uint8 // in a row
	contendedAt int64
}

// A commit decides a batch of steps for one item, in agreement with the store.
type commit struct {
	*Limiter
	*link
	*workspace
	name    string
	shard   *shard
	slot    *slot
	pending []*step
	// fresh: the slot was read after the batch was queued, so that outcomes
	// which need no write are final.
	fresh bool
}

// A workspace is room for a commit, which the request that leads it lends.
type workspace struct {
	batch  []*step
	draft  item // the next state, or one just read
	buffer []byte
}

// run returns an error only for the steps that it leaves pending.
func (c *commit) run() error {
	for range maxAttempts {
		c.dropAbandoned()
		if len(c.pending) == 0 && !c.unsaved {
			return nil
		}
		switch err := c.attempt(); {
		case errors.Is(err, ErrContended):
			return err
		case err != nil:
			c.fallBack()
			return nil
		}
	}
	return ErrContended
}

func (c *commit) dropAbandoned() {
	for i := 0; i < len(c.pending); {
		if c.pending[i].abandoned() {
			// Keep it in the batch, to be woken, and the others in their order.
			gone := c.pending[i]
			copy(c.pending[1:], c.pending[:i])
			c.pending[0], c.pending = gone, c.pending[1:]
		} else {
			i++
		}
	}
}

// attempt makes one round trip to the store.
func (c *commit) attempt() error {
	clock, seen := c.clock(), c.slot.seen
	contended := clock-c.contendedAt < contendedFor && clock-c.slot.confirmedAt < trustedFor
	logOpen := contended && !c.unsaved && c.version.exists() && c.logSize < foldAt<<c.lostFolds
	worthSwapping := c.blind && (c.fresh || c.alone >= aloneEnough)
	if !logOpen && !worthSwapping {
		return c.read()
	}

	now := seen.timeFor(clock)
	next, changed, horizon := &c.draft, c.unsaved, now
	next.copyFrom(seen, now)
	for _, s := range c.pending {
		s.prepare(now)
		changed = next.apply(&s.claim, now) || changed
		horizon = max(horizon, s.horizon(now))
	}
	switch {
	case !changed && c.fresh:
		c.pending = nil
		return nil
	case !changed:
		return c.read()
	case logOpen && horizon+second < seen.keptUntil:
		return c.appendToLog(now)
	case !c.blind:
		return c.read()
	}
	next.written, next.keptUntil = now, max(next.expires(), horizon)+lifeSlack
	return c.swap(next, clock)
}

func (c *commit) read() error {
	stored, err := c.store.Get(c.name)
	if err != nil {
		return err
	}
	if c.unchanged(stored) {
		c.alone = min(c.alone+1, aloneEnough)
	}
	return c.absorb(stored, c.clock())
}

// swap writes next in place of the version last read. On an item that no other
// replica writes it reads the new version in the same round trip, for next time.
func (c *commit) swap(next *item, clock int64) error {
	if next.generation == 0 || c.strayEntry {
		next.generation = rand.Uint64() | 1
	}
	next.keptUntil = max(next.keptUntil, c.slot.seen.keptUntil)
	// By the time of the write before this one, as our clock may lead their writers'.
	next.receipts = next.receipts.recent(c.slot.seen.written)
	c.buffer = next.encode(c.buffer)
	for range 8 { // more halvings than a raised limit can call for
		if len(c.buffer) > maxItemSize {
			next.coarsen()
			c.buffer = next.encode(c.buffer)
		}
	}
	w := Write{
		Value: c.buffer, Replaces: c.version, ReadBack: c.alone >= aloneEnough,
		Life: time.Duration(next.keptUntil+maxSkew-clock) * time.Millisecond,
	}
	swapped, after, err := c.store.Swap(c.name, w)
	if err != nil {
		return err
	}
	if swapped {
		c.tally.commits.Add(1)
		if c.unsaved {
			c.tally.refills.Add(1)
		}
		c.pending, c.unsaved, c.strayEntry = nil, false, false
		c.sum, c.logSize, c.lostFolds = xxhash.Sum64(c.buffer), 0, 0
		c.publish(next, c.buffer, clock)
	} else if c.fresh {
		c.tally.conflicts.Add(1)
		c.contendedAt = clock
		if c.logSize >= foldAt {
			c.lostFolds = min(c.lostFolds+1, maxLostFolds)
		}
	}
	c.blind = false
	if w.ReadBack {
		return c.absorb(after, clock)
	}
	return nil
}

// appendToLog has the steps decided by their place in the item's log.
func (c *commit) appendToLog(now int64) error {
	c.tag = nextTag(c.tag)
	tag, generation := c.tag, c.slot.seen.generation
	c.buffer = encodeEntry(c.buffer, tag, generation, now, c.pending)
	appended, after, err := c.store.Append(c.name, c.buffer)
	if err != nil {
		c.strayEntry = true
		return err
	}
	if err := c.absorb(after, c.clock()); err != nil || !appended {
		return err
	}
	c.tally.commits.Add(1)
	c.tally.appends.Add(1)
	if c.slot.seen.receipts.deliver(tag, c.pending) {
		c.pending = nil
	} else if c.slot.seen.generation == generation {
		return ErrContended // it was counted, with verdicts unknown, and must not be sent again
	}
	return nil
}

func (c *commit) unchanged(stored Stored) bool {
	return stored.Version.exists() && xxhash.Sum64(stored.Value) == c.sum
}

// absorb makes what was read the slot's state. If the store has lost the item
// since, or missed charges, the old state is merged in, and is to be written.
// The clock may be from before the read.
func (c *commit) absorb(stored Stored, clock int64) error {
	c.version, c.blind, c.fresh = stored.Version, true, true
	backup := c.slot.seen
	if c.unchanged(stored) && !c.unsaved && backup.written <= clock+maxSkew {
		c.shard.Lock()
		c.slot.confirmedAt = clock
		c.shard.Unlock()
		return nil
	}
	read, encoded, clock := &c.draft, []byte(nil), c.clock()
	read.copyFrom(&item{}, 0)
	c.sum, c.logSize = 0, 0
	if stored.Version.exists() {
		var err error
		if c.logSize, err = read.decode(stored.Value); errors.Is(err, errNewer) {
			c.reportBadItem("leaving a memcached item alone, as if its node were down", c.name, err)
			return err
		} else if err != nil {
			c.reportBadItem("replacing a memcached item with this replica's copy", c.name, err)
		} else {
			encoded, c.sum, c.alone = stored.Value, xxhash.Sum64(stored.Value), 0
		}
	}
	changed := c.rewind(read, clock)
	if c.unsaved || read.generation != backup.generation {
		c.shard.Lock()
		backup.rewind(clock)
		c.shard.Unlock()
		changed = read.merge(backup, read.timeFor(clock)) || changed
	}
	if c.unsaved = changed; changed {
		encoded = nil
	}
	c.publish(read, encoded, clock)
	return nil
}

// publish trades next for the slot's state. encoded is its stored form, if that is to hand.
func (c *commit) publish(next *item, encoded []byte, clock int64) {
	c.shard.Lock()
	defer c.shard.Unlock()
	*c.slot.seen, *next = *next, *c.slot.seen
	c.slot.confirmedAt = clock
	c.slot.pack(encoded)
}

// fallBack decides the pending steps without the store. If the failed write did
// arrive, the store and the slot now both hold it, and the merge keeps one.
func (c *commit) fallBack() {
	c.blind, c.contendedAt = false, 0
	c.shard.Lock()
	defer c.shard.Unlock()
	clock := c.clock()
	for _, s := range c.pending {
		if s.plan.fallback == Fail && s.action == take {
			s.err = ErrUnavailable
			continue
		}
		s.plan.local = true
		c.unsaved = c.decideAlone(c.slot, s, clock) || c.unsaved
	}
	c.pending = nil
}

func (l *Limiter) rewind(it *item, clock int64) bool {
	lead := it.written - clock
	if !it.rewind(clock) {
		return false
	}
	l.tally.clockSkews.Add(1)
	l.log.Warn("a counter was written ahead of this replica's clock; check the replicas' time", "ahead", time.Duration(lead)*time.Millisecond)
	return true
}

func (l *Limiter) reportBadItem(what, name string, why error) {
	l.tally.badItems.Add(1)
	l.log.Error(what, "item", name, "reason", why)
}
