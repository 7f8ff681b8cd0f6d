package counters

import (
	"crypto/sha256"
	"encoding/binary"
)

// A Subject is whoever or whatever a counter counts. It holds only a digest,
// so any text, of any length, can be a subject and is never stored.
type Subject struct {
	digest digest
	class  class
}

type digest [16]byte

// A class says how the memory for a subject's item is bounded. See [Options.Memory].
type class uint8

const (
	bounded  class = iota // by the operator's own files
	numerous              // by the budget
	invented              // by the budget, in which a flood of them pushes out only half
	classCount
)

// Bounded is a subject out of a set that the operator's files list. Its parts should
// start with its kind, as in Bounded("account", "acme").
func Bounded(parts ...string) Subject { return Subject{digest: digestOf(parts)} }

// Unbounded is a subject that clients can invent without bound, such as an address or a
// header's value.
func Unbounded(parts ...string) Subject { return Subject{digestOf(parts), invented} }

// Numerous is s as one of a set of any size that clients cannot add to, such as the keys
// in a database. It has the same counters as s.
func (s Subject) Numerous() Subject { return Subject{s.digest, max(s.class, numerous)} }

// And is the subject for the pair of s and other, in that order.
func (s Subject) And(other Subject) Subject {
	return Subject{digestOf([]string{"", string(s.digest[:]), string(other.digest[:])}), max(s.class, other.class)}
}

func digestOf(parts []string) digest {
	text := make([]byte, 0, 128)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return digest(sum[:len(digest{})])
}
