package counters

import (
	"encoding/base64"
	"encoding/binary"
	"sync"
	"time"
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
	memory      int64
	hot         bool
	busy        bool      // a commit is in flight
	first, last *queuedOp // waiting for the next commit
	sync        syncState
}

// A cache has shards for bounded subjects, then as many for unbounded ones. No general
// cache fits: an entry must stay while busy, and each commit changes its size and expiry.
type cache [2 * shardCount]shard

type shard struct {
	sync.Mutex
	entries   map[digest]*cacheEntry
	memory    int64
	budget    int64 // 0 is unlimited
	evictions uint64
	buffer    []byte
}

func newCache(memory int64) *cache {
	c := new(cache)
	for i := range shardCount {
		c[i].entries = map[digest]*cacheEntry{}
		c[shardCount+i] = shard{entries: map[digest]*cacheEntry{}, budget: max(memory/shardCount, 1)}
	}
	return c
}

// lockedShards yields each shard, with its lock held for that turn of the loop.
func (c *cache) lockedShards(yield func(*shard) bool) {
	for i, more := 0, true; more && i < len(c); i++ {
		c[i].Lock()
		more = yield(&c[i])
		c[i].Unlock()
	}
}

func (c *cache) shardOf(id itemID) *shard {
	if id.owner.unbounded {
		return &c[shardCount+int(id.owner.digest[0])]
	}
	return &c[id.owner.digest[0]]
}

// acquire finds or makes an entry, with its item decoded. Call release when done with it.
func (sh *shard) acquire(id itemID, clock int64) *cacheEntry {
	e := sh.entries[id.key()]
	if e == nil {
		sh.evictToBudget()
		e = &cacheEntry{id: id, sync: syncState{versionCurrent: true, uncontendedReads: uncontendedEnough}}
		sh.entries[id.key()] = e
	}
	e.hot, e.usedAt = clock-e.usedAt < hotWithin, clock
	e.decode()
	return e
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

// setEncoded keeps a copy of the item's stored form. With nil, release will work it out.
func (e *cacheEntry) setEncoded(value []byte) {
	if len(value) > 0 && cap(e.encoded) > 2*len(value) {
		e.encoded = nil
	}
	e.encoded = append(e.encoded[:0], value...)
}

// release puts an entry to rest, unless it is busy or hot, and accounts for its memory.
func (sh *shard) release(e *cacheEntry) {
	if e.busy {
		return
	}
	memory := mapOverhead + int(unsafe.Sizeof(*e))
	if e.hot {
		memory += e.item.Memory()
	} else if e.item != nil {
		if len(e.encoded) == 0 {
			sh.buffer = e.item.Encode(sh.buffer)
			e.setEncoded(sh.buffer)
		}
		e.expires = e.item.Expires()
		spareItems.Put(e.item)
		e.item = nil
	}
	sh.memory -= e.memory
	e.memory = int64(memory + cap(e.encoded))
	sh.memory += e.memory
}

func (sh *shard) evictToBudget() {
	for sh.budget > 0 && sh.memory > sh.budget {
		var oldest *cacheEntry
		sampled := 0
		for _, e := range sh.entries { // from a random place
			if !e.busy && (oldest == nil || e.usedAt < oldest.usedAt) {
				oldest = e
			}
			if sampled++; sampled == evictionSample {
				break
			}
		}
		if oldest == nil {
			return
		}
		sh.drop(oldest)
		sh.evictions++
	}
}

func (sh *shard) drop(e *cacheEntry) {
	delete(sh.entries, e.id.key())
	sh.memory -= e.memory
}

// sweep puts hot entries to rest, and drops those whose counters have all expired.
func (c *cache) sweep(clock int64) {
	for sh := range c.lockedShards {
		for _, e := range sh.entries {
			e.hot = false
			if sh.release(e); !e.busy && e.expires+state.MaxSkew <= clock {
				sh.drop(e)
			}
		}
	}
}
