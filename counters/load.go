package counters

import (
	"github.com/cespare/xxhash/v2"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

func (c *commit) sameAsLast(stored Stored) bool {
	return stored.Version.exists() && xxhash.Sum64(stored.Value) == c.checksum
}

// load makes what was read the cached copy. If the node has lost the item or missed
// charges, the old copy is merged in, and is then dirty. clock may be from before the read.
func (c *commit) load(stored Stored, clock int64) error {
	c.version, c.versionCurrent, c.hasRead = stored.Version, true, true
	cached := c.entry.item
	if c.sameAsLast(stored) && !c.dirty && cached.Written <= clock+state.MaxSkew {
		c.shard.Lock()
		defer c.shard.Unlock()
		c.entry.confirmedAt, c.storedGeneration, c.alone = clock, cached.Generation, false
		c.entry.sharing.dropEstimate()
		return nil
	}
	var encoded []byte
	clock, c.checksum, c.logSize = c.clock(), 0, 0
	c.draft.Clear()
	if stored.Version.exists() {
		logSize, err := c.draft.Decode(stored.Value)
		if err == nil {
			encoded, c.checksum, c.logSize, c.uncontendedReads = stored.Value, xxhash.Sum64(stored.Value), int32(logSize), 0
		} else if !c.mayReplace(c.name, err) {
			c.versionCurrent = false
			return err
		}
	}
	c.storedGeneration, c.rewound = c.draft.Generation, c.rewind(&c.draft, clock)

	c.shard.Lock()
	if cached.Rewind(clock) != 0 {
		c.shard.changed(c.entry, nil)
	}
	if c.dirty || c.draft.Generation != cached.Generation {
		c.dirty = c.draft.Merge(cached, c.draft.TimeAt(clock))
	}
	if c.alone {
		c.rejoining = true
		c.rejoinedBy.Store(clock + rejoinTime)
	}
	// An item that is older than this replica may hold what its predecessor served.
	if born := c.draft.Born(); c.learning() && (c.entry.confirmedAt != 0 || born >= c.startedAt && born <= clock+state.MaxSkew) {
		c.entry.observe(&c.draft)
	}
	c.shard.Unlock()
	if c.dirty {
		c.draft.Generation = c.newGeneration()
	}
	if c.dirty || c.rewound {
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
	c.entry.confirmedAt, c.alone = clock, false
	c.entry.sharing.dropEstimate()
	c.shard.changed(c.entry, encoded)
}

// gather reads the item from every node. Another may have held it while this one was
// down, or before the list of nodes was changed.
func (c *commit) gather() error {
	copies, errs := make([]Stored, len(c.nodes.all)), make([]error, len(c.nodes.all))
	eachNode(c.nodes.all, func(n *node) { copies[n.index], errs[n.index] = n.Get(c.name) })
	for _, n := range c.nodes.all {
		if stored := copies[n.index]; n != c.at.node && stored.Version.exists() {
			if _, err := c.draft.Decode(stored.Value); err == nil {
				c.absorb(&c.draft)
			}
		}
	}
	c.gathered = true
	if err := errs[c.at.node.index]; err != nil {
		return err
	}
	return c.load(copies[c.at.node.index], c.clock())
}

// absorb merges a copy from elsewhere into the cached one.
func (c *commit) absorb(other *state.Item) {
	c.shard.Lock()
	defer c.shard.Unlock()
	clock := c.clock()
	other.Rewind(clock)
	if c.entry.item.Merge(other, c.entry.item.TimeAt(clock)) {
		c.dirty, c.versionCurrent, c.hasRead, c.entry.item.Generation = true, false, false, c.newGeneration()
		c.entry.sharing.dropEstimate()
		c.shard.changed(c.entry, nil)
	}
}
