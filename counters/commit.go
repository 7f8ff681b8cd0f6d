package counters

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

const (
	// maxAttempts bounds the round trips of a commit whose requests have no deadline.
	maxAttempts = 64
	// spareLife is how much longer than needed a swap has the item kept, to allow for appends.
	spareLife = 10 * second
)

// A commit decides a batch of ops on one item, in agreement with the store.
type commit struct {
	*Limiter
	*syncState
	*scratch
	name    string
	shard   *shard
	entry   *cacheEntry
	hasRead bool
}

// scratch is the memory for a commit, lent by the txn that leads it.
type scratch struct {
	batch, pending []*queuedOp     // all of the ops, and those still undecided
	ops            []*state.ItemOp // pending, as package state takes them
	draft          state.Item      // the item's next state, or one just read
	buffer         []byte
}

// run returns an error only for the ops that it leaves pending.
func (c *commit) run() error {
	c.pending = append(c.pending[:0], c.batch...)
	for range maxAttempts {
		c.pending = slices.DeleteFunc(c.pending, (*queuedOp).cancelled)
		if len(c.pending) == 0 && !c.dirty {
			return nil
		}
		if err := c.attempt(); errors.Is(err, ErrContended) {
			return err
		} else if err != nil {
			c.fallBack()
			return nil
		}
	}
	return ErrContended
}

// attempt makes at most one round trip to the store.
func (c *commit) attempt() error {
	clock, cached := c.clock(), c.entry.item
	s := situation{syncState: c.syncState, clock: clock, confirmedAt: c.entry.confirmedAt, hasRead: c.hasRead}
	if nextRoundTrip(s) == readTrip {
		return c.read() // whatever the ops would do, so don't work it out
	}
	now := cached.TimeAt(clock)
	changed, latestExpiry := c.dirty, now
	c.draft.CopyFrom(cached, now)
	for _, op := range c.pending {
		changed = c.draft.Apply(op.at(now), now) || changed
		latestExpiry = max(latestExpiry, op.LatestExpiry(now))
	}
	s.unchanged, s.outlivesItem = !changed, latestExpiry+second >= cached.KeptUntil
	switch nextRoundTrip(s) {
	case readTrip:
		return c.read()
	case appendTrip:
		return c.appendToLog(now)
	case swapTrip:
		c.draft.Written, c.draft.KeptUntil = now, max(c.draft.Expires(), latestExpiry)+spareLife
		return c.swap(clock)
	}
	c.pending = c.pending[:0]
	return nil
}

func (c *commit) read() error {
	stored, err := c.store.Get(c.name)
	if err != nil {
		return err
	}
	if c.sameAsLast(stored) {
		c.uncontendedReads = min(c.uncontendedReads+1, uncontendedEnough)
	}
	return c.load(stored, c.clock())
}

// swap writes the draft in place of the version last read, which compacts the log. On an
// uncontended item it reads the new version in the same round trip, for the next commit.
func (c *commit) swap(clock int64) error {
	if c.draft.Generation == 0 || c.appendUnconfirmed {
		c.draft.Generation = rand.Uint64() | 1
	}
	c.buffer = c.draft.Compact(c.buffer, c.entry.item)
	life := time.Duration(c.draft.KeptUntil+state.MaxSkew-clock) * time.Millisecond
	w := Write{Value: c.buffer, Replaces: c.version, Life: life, ReadBack: c.uncontendedReads >= uncontendedEnough}
	swapped, after, err := c.store.Swap(c.name, w)
	switch {
	case err != nil:
		return err
	case swapped:
		c.totals.commits.Add(1)
		if c.dirty {
			c.totals.refills.Add(1)
		}
		c.pending, c.dirty, c.appendUnconfirmed = c.pending[:0], false, false
		c.checksum, c.logSize, c.lostCompactions = xxhash.Sum64(c.buffer), 0, 0
		c.cacheDraft(c.buffer, clock)
	case c.hasRead: // without a read, the swap was only a guess, and losing shows no contention
		c.totals.conflicts.Add(1)
		c.contendedAt = clock
		if c.logSize >= compactAt {
			c.lostCompactions = min(c.lostCompactions+1, maxLostCompactions)
		}
	}
	c.versionCurrent = false
	if w.ReadBack {
		return c.load(after, clock)
	}
	return nil
}

// appendToLog adds the ops to the item's log, and learns their results by replaying it.
// Unlike a swap it cannot lose a race, so a replica far from the store is not starved.
func (c *commit) appendToLog(now int64) error {
	if c.lastTag == 0 {
		c.lastTag = rand.Uint64()
	}
	c.lastTag, c.ops = state.NextTag(c.lastTag), c.ops[:0]
	for _, op := range c.pending {
		c.ops = append(c.ops, &op.ItemOp)
	}
	generation := c.entry.item.Generation
	c.buffer = state.EncodeEntry(c.buffer, c.lastTag, generation, now, c.ops)
	appended, after, err := c.store.Append(c.name, c.buffer)
	if err != nil {
		c.appendUnconfirmed = true
		return err
	}
	if err := c.load(after, c.clock()); err != nil || !appended {
		return err
	}
	c.totals.commits.Add(1)
	c.totals.appends.Add(1)
	if c.entry.item.ReadResults(c.lastTag, c.ops) {
		c.pending = c.pending[:0]
	} else if c.entry.item.Generation == generation {
		return ErrContended // the entry counted, but its results are gone; it must not be sent again
	}
	return nil
}

func (c *commit) sameAsLast(stored Stored) bool {
	return stored.Version.exists() && xxhash.Sum64(stored.Value) == c.checksum
}

// load makes what was read the cached copy. If the store has lost the item or missed
// charges, the old copy is merged in, and is then dirty. clock may be from before the read.
func (c *commit) load(stored Stored, clock int64) (err error) {
	c.version, c.versionCurrent, c.hasRead = stored.Version, true, true
	cached := c.entry.item
	if c.sameAsLast(stored) && !c.dirty && cached.Written <= clock+state.MaxSkew {
		c.shard.Lock()
		defer c.shard.Unlock()
		c.entry.confirmedAt = clock
		return nil
	}
	var encoded []byte
	clock, c.checksum, c.logSize = c.clock(), 0, 0
	c.draft.Clear()
	if stored.Version.exists() {
		if c.logSize, err = c.draft.Decode(stored.Value); err == nil {
			encoded, c.checksum, c.uncontendedReads = stored.Value, xxhash.Sum64(stored.Value), 0
		} else if !c.mayReplace(c.name, err) {
			return err
		}
	}
	changed := c.rewind(&c.draft, clock)
	if c.dirty || c.draft.Generation != cached.Generation {
		c.shard.Lock()
		cached.Rewind(clock)
		c.shard.Unlock()
		changed = c.draft.Merge(cached, c.draft.TimeAt(clock)) || changed
	}
	if c.dirty = changed; changed {
		encoded = nil
	}
	c.cacheDraft(encoded, clock)
	return nil
}

// cacheDraft makes the draft the cached copy. encoded is its stored form, or nil.
func (c *commit) cacheDraft(encoded []byte, clock int64) {
	c.shard.Lock()
	defer c.shard.Unlock()
	*c.entry.item, c.draft = c.draft, *c.entry.item // the old copy's memory is the next draft's
	c.entry.confirmedAt = clock
	c.entry.setEncoded(encoded)
}

// fallBack decides the pending ops without the store. If the failed write did arrive, the
// store and the cached copy now both hold its charges, and the merge keeps one of them.
func (c *commit) fallBack() {
	c.versionCurrent, c.contendedAt = false, 0
	c.shard.Lock()
	defer c.shard.Unlock()
	clock := c.clock()
	for _, op := range c.pending {
		if op.txn.fallback == Fail && op.Action == state.Charge {
			op.err = ErrUnavailable
		} else {
			op.txn.decidedLocally = true
			c.dirty = c.applyLocally(c.entry, op, clock) || c.dirty
		}
	}
	c.pending = c.pending[:0]
}
