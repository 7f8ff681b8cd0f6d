package keys

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"sort"
	"strings"
	"time"
)

// A Set is the keys of one load, and never changes. It is sorted slices rather
// than maps, which would take half as much memory again. The zero Set is empty.
type Set struct {
	generation uint64  // identifies the Set to a cache, where a pointer would keep an old Set in memory
	table              // in the files' order
	byID       []int32 // indexes in the table
	secrets    []secret
	buckets    []int32 // for each prefix of a digest, where its secrets start
	shift      int     // shifting a digest's first 64 bits right by this gives its prefix
	accounts   map[string]account
	references []Reference
	findings   []finding
}

type secret struct {
	digest Digest
	until  int64 // in Unix seconds, for one that was rotated out
	key    int32
}

// Len is the number of entries, revoked ones included.
func (s *Set) Len() int { return len(s.records) }

// All is every entry, in the files' order.
func (s *Set) All() iter.Seq[*Key] {
	return func(yield func(*Key) bool) {
		for i := range int32(s.Len()) {
			if !yield(s.key(i)) {
				return
			}
		}
	}
}

// ByID is the entry with this id, or nil.
func (s *Set) ByID(id string) *Key {
	i, found := slices.BinarySearchFunc(s.byID, id, func(key int32, id string) int { return strings.Compare(s.id(key), id) })
	if !found {
		return nil
	}
	return s.key(s.byID[i])
}

// Find is the key that has this secret, active or not, or nil. If the secret
// was rotated out, until is when it stops working.
func (s *Set) Find(digest Digest) (key *Key, until time.Time) {
	if len(s.secrets) == 0 {
		return nil, until
	}
	prefix := s.prefix(&digest)
	bucket := s.secrets[s.buckets[prefix]:s.buckets[prefix+1]]
	i, found := sort.Find(len(bucket), func(i int) int { return bytes.Compare(digest[:], bucket[i].digest[:]) })
	if !found {
		return nil, until
	}
	if bucket[i].until != 0 {
		until = time.Unix(bucket[i].until, 0)
	}
	return s.key(bucket[i].key), until
}

func (s *Set) prefix(digest *Digest) uint64 { return binary.BigEndian.Uint64(digest[:]) >> s.shift }

// index sorts the set for ByID and Find. Equal entries end up side by side, in
// the files' order.
func (s *Set) index() {
	s.byID = make([]int32, s.Len())
	for i := range s.byID {
		s.byID[i] = int32(i)
	}
	slices.SortFunc(s.byID, func(a, b int32) int { return cmp.Or(strings.Compare(s.id(a), s.id(b)), int(a-b)) })
	slices.SortFunc(s.secrets, func(a, b secret) int { return cmp.Or(bytes.Compare(a.digest[:], b.digest[:]), int(a.key-b.key)) })
	width := bits.Len(uint(len(s.secrets) / 2)) // a secret or two to a bucket
	s.shift, s.buckets = 64-width, make([]int32, 1<<width+1)
	for i := range s.secrets {
		s.buckets[s.prefix(&s.secrets[i].digest)+1]++
	}
	for i := 1; i < len(s.buckets); i++ {
		s.buckets[i] += s.buckets[i-1]
	}
}
