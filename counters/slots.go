package counters

import (
	"encoding/base64"
	"encoding/binary"
	"sync"
	"time"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

const (
	shardCount    = 256
	sweepInterval = 10 * time.Second
	// evictionSample is how many strangers compete to be the least recently used.
	evictionSample = 8
	// A slot that is used again within hotFor stays decoded, until the next sweep.
	hotFor = 10
	// slotOverhead is a slot's entry in a map, roughly.
	slotOverhead = 48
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

// A slot is what a replica knows of one item. Its shard's lock guards all but
// the link, which belongs to the leader of the commit in flight. Only that
// leader changes seen, so it may read it without the lock.
type slot struct {
	id itemID
	// The item is decoded in seen while the slot is in use or hot. At rest it is
	// only in packed, at a quarter of the size and with nothing to collect.
	seen    *item
	packed  []byte // empty while it is out of date
	expires int64  // of what is packed
	hot     bool

	confirmedAt int64 // when the store last agreed with seen
	usedAt      int64
	weight      int64

	busy        bool // a commit is in flight
	first, last *step

	link link
}

// slots holds every slot. It is no general cache, because a slot must stay
// while it is busy, and its weight and expiry change with each commit.
type slots struct {
	known, strangers [shardCount]shard
}

type shard struct {
	sync.Mutex
	slots     map[digest]*slot
	weight    int64
	budget    int64 // 0 is none
	evictions uint64
	buffer    []byte
}

func newSlots(memory int64) *slots {
	all := new(slots)
	for sh := range all.shards {
		sh.slots = map[digest]*slot{}
	}
	for i := range all.strangers {
		all.strangers[i].budget = max(memory/shardCount, 1)
	}
	return all
}

func (all *slots) shards(yield func(*shard) bool) {
	for i := range shardCount {
		if !yield(&all.known[i]) || !yield(&all.strangers[i]) {
			return
		}
	}
}

func (all *slots) shardOf(id itemID) *shard {
	if id.owner.stranger {
		return &all.strangers[id.owner.digest[0]]
	}
	return &all.known[id.owner.digest[0]]
}

// use finds or makes a slot. Call rest when done with it.
func (sh *shard) use(id itemID, clock int64) *slot {
	s := sh.slots[id.key()]
	if s == nil {
		sh.makeRoom()
		s = &slot{id: id, link: link{blind: true, alone: aloneEnough}}
		sh.slots[id.key()] = s
	}
	s.hot, s.usedAt = clock-s.usedAt < hotFor, clock
	s.unpack()
	return s
}

func (s *slot) unpack() {
	if s.seen == nil {
		s.seen = spareItems.Get().(*item)
		s.seen.copyFrom(&item{}, 0)
		if len(s.packed) > 0 {
			_, _ = s.seen.decode(s.packed) // it reads whatever encode wrote
		}
	}
}

// pack keeps a copy of seen's stored form. With nil, rest will work it out.
func (s *slot) pack(encoded []byte) {
	if len(encoded) > 0 && cap(s.packed) > 2*len(encoded) {
		s.packed = nil
	}
	s.packed = append(s.packed[:0], encoded...)
}

var spareItems = sync.Pool{New: func() any { return new(item) }}

// rest packs a slot that is neither busy nor hot, and takes its weight.
func (sh *shard) rest(s *slot) {
	if s.busy {
		return
	}
	if !s.hot && s.seen != nil {
		if len(s.packed) == 0 {
			sh.buffer = s.seen.encode(sh.buffer)
			s.pack(sh.buffer)
		}
		s.expires = s.seen.expires()
		spareItems.Put(s.seen)
		s.seen = nil
	}
	weight := int64(slotOverhead + int(unsafe.Sizeof(*s)) + cap(s.packed) + s.seen.weight())
	sh.weight, s.weight = sh.weight+weight-s.weight, weight
}

func (it *item) weight() int {
	if it == nil {
		return 0
	}
	weight := int(unsafe.Sizeof(*it)) + cap(it.counters)*int(unsafe.Sizeof(counter{})) + cap(it.receipts)
	for i := range it.counters {
		weight += cap(it.counters[i].log) * int(unsafe.Sizeof(hit{}))
	}
	return weight
}

func (sh *shard) makeRoom() {
	for sh.budget > 0 && sh.weight > sh.budget {
		var oldest *slot
		sampled := 0
		for _, s := range sh.slots { // from a random place
			if !s.busy && (oldest == nil || s.usedAt < oldest.usedAt) {
				oldest = s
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

func (sh *shard) drop(s *slot) {
	delete(sh.slots, s.id.key())
	sh.weight -= s.weight
}

// sweep packs the slots that were hot, and drops those whose counters have all closed.
func (all *slots) sweep(clock int64) {
	for sh := range all.shards {
		sh.Lock()
		for _, s := range sh.slots {
			s.hot = false
			if sh.rest(s); !s.busy && s.expires+maxSkew <= clock {
				sh.drop(s)
			}
		}
		sh.Unlock()
	}
}

func (all *slots) size() (items, bytes int64, evictions uint64) {
	for sh := range all.shards {
		sh.Lock()
		items, bytes, evictions = items+int64(len(sh.slots)), bytes+sh.weight, evictions+sh.evictions
		sh.Unlock()
	}
	return items, bytes, evictions
}
