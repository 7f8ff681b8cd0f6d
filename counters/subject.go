package counters

import (
	"crypto/sha256"
	"encoding/binary"
)

// A Subject is whoever or whatever a counter counts. It holds only a digest,
// so any text, of any length, can be a subject and is never stored.
type Subject struct {
	digest    digest
	unbounded bool
}

type digest [16]byte

// Bounded is a subject out of a set that the operator controls. Its parts should
// start with its kind, as in Bounded("account", "acme").
func Bounded(parts ...string) Subject { return Subject{digest: digestOf(parts)} }

// Unbounded is a subject that clients can invent without bound, such as an
// address or a header's value. Such subjects share a memory budget: see [Options.Memory].
func Unbounded(parts ...string) Subject { return Subject{digest: digestOf(parts), unbounded: true} }

// And is the subject for the pair of s and other, in that order.
func (s Subject) And(other Subject) Subject {
	pair := digestOf([]string{"", string(s.digest[:]), string(other.digest[:])})
	return Subject{digest: pair, unbounded: s.unbounded || other.unbounded}
}

func digestOf(parts []string) digest {
	text := make([]byte, 0, 128)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return digest(sum[:len(digest{})])
}
