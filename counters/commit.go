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
	// maxLoggedCopy is the largest dirty copy that may be sent in a log entry.
	maxLoggedCopy = 64 << 10
	// Such an entry is in format 2, which the first release can't read. So unless a fault
	// calls for that format anyway, a commit first tries this many swaps.
	swapsBeforeLoggedCopy = 8
)

// A commit decides a batch of ops on one item, in agreement with the item's node.
type commit struct {
	*Limiter
	*syncState
	*scratch
	name      string
	shard     *shard
	entry     *cacheEntry
	longLived bool

	at     location
	failed []*node // those that this commit has given up on
	// hasRead says that this commit has read the item at this location, where it had storedGeneration.
	hasRead          bool
	storedGeneration uint64
	lostSwaps        int
	inDoubt          bool // the pending ops were sent, and got no reply
	forked           bool // since then, the cached copy has been given a generation of its own
}

// scratch is the memory for a commit, lent by the txn that leads it.
type scratch struct {
	batch, pending []*queuedOp // all of the ops, and those still undecided
	logEntry       state.Entry
	draft          state.Item // the item's next state, or one just read
	buffer         []byte
}

// run returns an error only for the ops that it leaves pending.
func (c *commit) run() error {
	c.pending = append(c.pending[:0], c.batch...)
	for _, op := range c.pending {
		c.gathered = c.gathered && !op.regather
		if op.carry != nil {
			c.absorb(op.carry)
		}
	}
	for range maxAttempts {
		c.pending = slices.DeleteFunc(c.pending, (*queuedOp).cancelled)
		if len(c.pending) == 0 && !c.dirty {
			return nil
		}
		if !c.findNode() {
			c.decideAlone()
			return nil
		}
		if c.inDoubt {
			c.decideInDoubt()
			continue
		}
		switch err := c.attempt(); {
		case errors.Is(err, ErrContended):
			return err
		case errors.Is(err, state.ErrNewer): // another node would give it a second quota
			c.decideAlone()
			return nil
		case err != nil:
			c.failed, c.versionCurrent, c.contendedAt = append(c.failed, c.at.node), false, 0
		}
	}
	return ErrContended
}

// findNode says whether any node is left. If it is not the one that the cached copy was
// read from, what was known of that one is forgotten.
func (c *commit) findNode() bool {
	if c.at = c.nodes.place(c.name, c.failed); c.at.node == nil {
		return false
	}
	if !c.at.gave(c.syncState) {
		c.versionCurrent = c.version.Session == 0 && c.versionCurrent && !c.dirty // only a new entry guesses
		c.node, c.version = c.at.node.index, Version{Session: c.at.session}
		c.hasRead, c.gathered, c.contendedAt = false, false, 0
	}
	return true
}

// attempt makes at most one round trip.
func (c *commit) attempt() error {
	if c.longLived && !c.gathered && len(c.nodes.all) > 1 {
		return c.gather()
	}
	clock, cached := c.clock(), c.entry.item
	s := situation{syncState: c.syncState, clock: clock, confirmedAt: c.entry.confirmedAt, hasRead: c.hasRead}
	if nextRoundTrip(s) == readTrip {
		return c.read() // whatever the ops would do, so don't work it out
	}
	c.pending = slices.DeleteFunc(c.pending, func(op *queuedOp) bool { return op.mustLocate(cached, clock) })
	if len(c.pending) == 0 && !c.dirty {
		return nil
	}

	// While replicas may be counting the item in different places, each records its charges.
	var writer uint64
	if c.nodes.noteSessions(clock) || c.at.standIn {
		writer = c.ownWriter()
	}
	now := cached.TimeAt(clock)
	changed, latestExpiry := c.dirty || c.rewound, now
	c.draft.CopyFrom(cached, now)
	if c.draft.Generation == 0 {
		c.draft.Generation = c.newGeneration()
	}
	for _, op := range c.pending {
		op.Writer = writer
		changed = c.draft.Apply(op.at(now), now) || changed
		latestExpiry = max(latestExpiry, op.LatestExpiry(now))
	}
	if c.logEntry.Copy = nil; c.dirty {
		c.logEntry.Copy, latestExpiry = cached.Encode(nil), max(latestExpiry, cached.Expires())
	}
	mayLogCopy := len(c.logEntry.Copy) <= maxLoggedCopy && (writer != 0 || c.lostSwaps >= swapsBeforeLoggedCopy)
	s.unchanged, s.needsSwap = !changed, latestExpiry+second >= cached.KeptUntil || c.dirty && !mayLogCopy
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

func (l *Limiter) newGeneration() uint64 { return state.NewGeneration(l.clock(), rand.Uint64()) }

func (c *commit) ownWriter() uint64 {
	if c.writer == 0 {
		c.writer = c.newGeneration()
	}
	return c.writer
}

func (c *commit) read() error {
	stored, err := c.at.node.Get(c.name)
	if err != nil {
		return err
	}
	if c.sameAsLast(stored) {
		c.uncontendedReads = min(c.uncontendedReads+1, uncontendedEnough)
	}
	return c.load(stored, c.clock())
}

// lifeOf is how long a node should keep an item.
func lifeOf(it *state.Item, clock int64) time.Duration {
	return time.Duration(it.KeptUntil+state.MaxSkew-clock) * time.Millisecond
}

// swap writes the draft in place of the version last read, which compacts the log. On an
// uncontended item it reads the new version in the same round trip, for the next commit.
func (c *commit) swap(clock int64) error {
	c.buffer = c.draft.Compact(c.buffer, c.entry.item)
	w := Write{Value: c.buffer, Replaces: c.version, Life: lifeOf(&c.draft, clock), ReadBack: c.uncontendedReads >= uncontendedEnough}
	swapped, after, err := c.at.node.Swap(c.name, w)
	switch {
	case err != nil:
		c.inDoubt = !errors.Is(err, ErrNotSent)
		return err
	case swapped:
		c.totals.commits.Add(1)
		if c.dirty {
			c.totals.refills.Add(1)
		}
		c.dirty, c.rewound, c.storedGeneration = false, false, c.draft.Generation
		c.checksum, c.logSize, c.lostCompactions = xxhash.Sum64(c.buffer), 0, 0
		c.cacheDraft(c.buffer, clock)
		c.served(false)
	case c.hasRead: // without a read, the swap was only a guess, and losing shows no contention
		c.totals.conflicts.Add(1)
		c.contendedAt, c.lostSwaps = clock, c.lostSwaps+1
		if c.logSize >= compactAt {
			c.lostCompactions = min(c.lostCompactions+1, maxLostCompactions)
		}
	}
	c.versionCurrent = false
	if overtook := after.Version == w.Replaces; w.ReadBack && !overtook {
		return c.load(after, clock)
	}
	return nil
}

// appendToLog adds the ops to the item's log, and learns their results by replaying it.
// Unlike a swap it cannot lose a race, so a replica far from the node is not starved.
func (c *commit) appendToLog(now int64) error {
	if c.lastTag == 0 {
		c.lastTag = rand.Uint64()
	}
	c.lastTag = state.NextTag(c.lastTag)
	e, generation := &c.logEntry, c.entry.item.Generation
	e.Tag, e.Generation, e.At, e.Rewinds, e.Ops = c.lastTag, generation, now, c.rewound, e.Ops[:0]
	if c.dirty {
		e.Generation = c.storedGeneration
	}
	for _, op := range c.pending {
		// A refund of another generation's charge does nothing, but the entry can't say so.
		if op.Action != state.Refund || op.Generation == generation {
			e.Ops = append(e.Ops, &op.ItemOp)
		}
	}
	c.buffer = e.Encode(c.buffer)
	appended, after, err := c.at.node.Append(c.name, c.buffer)
	if err != nil {
		c.inDoubt = !errors.Is(err, ErrNotSent)
		return err
	}
	if err := c.load(after, c.clock()); err != nil || !appended {
		return err
	}
	c.totals.commits.Add(1)
	c.totals.appends.Add(1)
	fate := c.entry.item.ReadResults(e)
	if fate == state.Unknown && c.read() == nil { // the read-back may have overtaken the append
		fate = c.entry.item.ReadResults(e)
	}
	if fate == state.Unknown {
		return ErrContended // the entry may have counted, so it must not be sent again
	}
	if len(e.Copy) > 0 && !c.dirty {
		c.totals.refills.Add(1)
	}
	if fate == state.Applied {
		for _, op := range e.Ops {
			op.Generation = generation
		}
		c.served(true)
	}
	return nil
}
