package counters

import (
	"encoding/base64"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"
	"unique"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

const (
	shardCount     = 256
	sweepInterval  = 10 * time.Second
	evictionSample = 8  // how many entries compete to be the least recently used
	hotWithin      = 10 // an entry that is used again this soon stays decoded
	mapOverhead    = 48 // roughly, the bytes that a map spends on each entry
)

// An itemID names an item by its policy and its owner.
type itemID struct {
	policy string
	owner  Subject
}

func (id itemID) name() string {
	name := append(append(make([]byte, 0, 96), id.policy...), ':')
	return string(base64.RawURLEncoding.AppendEncode(name, id.owner.digest[:]))
}

func (id itemID) stored() state.Name {
	return state.Name{Policy: id.policy, Owner: id.owner.digest, Class: uint8(id.owner.class)}
}

func idOf(name state.Name) itemID {
	return itemID{unique.Make(name.Policy).Value(), Subject{name.Owner, class(name.Class)}}
}

// key stands for the id in a map, which is quicker with no string to follow.
func (id itemID) key() digest {
	key := id.owner.digest
	binary.LittleEndian.PutUint64(key[:], binary.LittleEndian.Uint64(key[:])^xxhash.Sum64String(id.policy))
	return key
}

// A cacheEntry is what a replica knows of one item. doc.go says who may touch it.
type cacheEntry struct {
	id itemID
	// item is the cached copy, while the entry is in use or hot. At rest it is nil and only
	// encoded is kept, in under half the memory, with no pointers for the collector to scan.
	item        *state.Item
	encoded     []byte // empty while it is out of date
	expires     int64  // of what is encoded
	confirmedAt int64  // when the cached copy was last read from the store, or written to it
	usedAt      int64
	sharing     *sharing  // nil unless other replicas have charged the item
	first, last *queuedOp // waiting for the next commit
	memory      int32
	hot         bool
	busy        bool // a commit is in flight
	longLived   bool // it has held a counter of longWindow or more
	sync        syncState
}

// A cache holds a replica's entries. No general cache fits: an entry must stay while
// busy, and each commit changes its size and expiry.
type cache struct {
	shards    [shardCount]shard
	budget    int64 // for all but the bounded class
	memory    [classCount]atomic.Int64
	nextShard atomic.Uint32 // to evict from
	evictions atomic.Uint64
}

type shard struct {
	sync.Mutex
	cache   *cache
	entries [classCount]map[digest]*cacheEntry
	changes uint64 // to its cached copies
	buffer  []byte
}

func newCache(budget int64) *cache {
	c := &cache{budget: budget}
	for i := range c.shards {
		c.shards[i].cache = c
		for class := range classCount {
			c.shards[i].entries[class] = map[digest]*cacheEntry{}
		}
	}
	return c
}

// lockedShards yields each shard, with its lock held for that turn of the loop.
func (c *cache) lockedShards(yield func(*shard) bool) {
	for i, more := 0, true; more && i < len(c.shards); i++ {
		c.shards[i].Lock()
		more = yield(&c.shards[i])
		c.shards[i].Unlock()
	}
}

// lockedEntries yields each entry, with its shard's lock held.
func (c *cache) lockedEntries(yield func(*shard, *cacheEntry) bool) {
	for sh := range c.lockedShards {
		for _, entries := range sh.entries {
			for _, e := range entries {
				if !yield(sh, e) {
					return
				}
			}
		}
	}
}

func (c *cache) shardOf(id itemID) *shard { return &c.shards[id.owner.digest[0]] }

func (sh *shard) find(id itemID) *cacheEntry {
	key := id.key()
	for _, entries := range sh.entries {
		if e := entries[key]; e != nil {
			return e
		}
	}
	return nil
}

// acquire finds or makes an entry, with its item decoded. Call release when done with it.
// An entry has the highest class that it has been asked for with.
func (sh *shard) acquire(id itemID, clock int64) *cacheEntry {
	e := sh.find(id)
	if e == nil {
		e = &cacheEntry{id: id, sync: syncState{versionCurrent: true, uncontendedReads: uncontendedEnough}}
		sh.entries[id.owner.class][id.key()] = e
	} else if id.owner.class > e.id.owner.class {
		sh.drop(e)
		e.id.owner.class, sh.entries[id.owner.class][id.key()] = id.owner.class, e
	}
	e.hot, e.usedAt = clock-e.usedAt < hotWithin, clock
	e.decode()
	return e
}

// inspect calls look with an item's cached copy, if there is one.
func (c *cache) inspect(id itemID, look func(*cacheEntry)) {
	sh := c.shardOf(id)
	sh.Lock()
	defer sh.Unlock()
	if e := sh.find(id); e != nil {
		e.decode()
		defer sh.release(e)
		look(e)
	}
}

var spareItems = sync.Pool{New: func() any { return new(state.Item) }}

func (e *cacheEntry) decode() {
	if e.item == nil {
		e.item = spareItems.Get().(*state.Item)
		if e.item.Clear(); len(e.encoded) > 0 {
			_, _ = e.item.Decode(e.encoded) // it was decoded before, or is our own encoding
		}
	}
}

// changed follows each change to a cached copy. It keeps a copy of the stored form, if that
// is at hand. With nil, release will work it out.
func (sh *shard) changed(e *cacheEntry, encoded []byte) {
	if len(encoded) > 0 && cap(e.encoded) > 2*len(encoded) {
		e.encoded = nil
	}
	e.encoded = append(e.encoded[:0], encoded...)
	sh.changes++
}

// encoding is the cached copy's stored form. It is valid while the shard stays locked.
func (sh *shard) encoding(e *cacheEntry) []byte {
	if len(e.encoded) > 0 {
		return e.encoded
	}
	sh.buffer = e.item.Encode(sh.buffer)
	return sh.buffer
}

// release puts an entry to rest, unless it is busy or hot, and accounts for its memory.
func (sh *shard) release(e *cacheEntry) {
	if e.busy {
		return
	}
	memory := mapOverhead + int(unsafe.Sizeof(*e)) + e.sharing.memory()
	if e.hot {
		memory += e.item.Memory()
	} else if e.item != nil {
		if len(e.encoded) == 0 {
			sh.changed(e, sh.encoding(e))
		}
		e.expires = e.item.Expires()
		spareItems.Put(e.item)
		e.item = nil
	}
	sh.setMemory(e, memory+cap(e.encoded))
}

func (sh *shard) setMemory(e *cacheEntry, memory int) {
	if grown := int32(memory) - e.memory; grown != 0 {
		sh.cache.memory[e.id.owner.class].Add(int64(grown))
		e.memory += grown
	}
}

func (sh *shard) drop(e *cacheEntry) {
	delete(sh.entries[e.id.owner.class], e.id.key())
	sh.setMemory(e, 0)
}

// trim evicts entries until the cache is within its budget, from the class that takes more of it.
func (c *cache) trim() {
	for spared := 0; spared < shardCount; spared++ {
		known, flood := c.memory[numerous].Load(), c.memory[invented].Load()
		if known+flood <= c.budget {
			return
		}
		victims := invented
		if known > flood {
			victims = numerous
		}
		if c.shards[c.nextShard.Add(1)%shardCount].evictOne(victims) {
			c.evictions.Add(1)
			spared = 0
		}
	}
}

func (sh *shard) evictOne(victims class) bool {
	sh.Lock()
	defer sh.Unlock()
	var oldest *cacheEntry
	sampled := 0
	for _, e := range sh.entries[victims] { // from a random place
		if !e.busy && (oldest == nil || e.usedAt < oldest.usedAt) {
			oldest = e
		}
		if sampled++; sampled == evictionSample {
			break
		}
	}
	if oldest != nil {
		sh.drop(oldest)
	}
	return oldest != nil
}

// sweep puts hot entries to rest, and drops those whose counters have all expired. In an
// outage it spares those that know this replica's share, which can't be learnt again.
func (c *cache) sweep(clock int64, outage bool) {
	for sh, e := range c.lockedEntries {
		e.hot = false
		if sh.release(e); !e.busy && e.expires+state.MaxSkew <= clock && (!outage || e.sharing == nil) {
			sh.drop(e)
		}
	}
}
