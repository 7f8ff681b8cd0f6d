package counters

import (
	"errors"
	"time"
)

// ErrNotSent is the error of a [Store] that was down, and so did nothing.
var ErrNotSent = errors.New("the node is down")

// A Store is one node, which keeps named values that replicas share. The Limiter assumes that:
//
//   - Each read or write of a value is atomic, and sees every write acknowledged before it.
//   - Other replicas' writes may come between a write and its read-back. Behind a proxy,
//     the read-back may even overtake the write.
//   - Every write gives the value a Token that it has not had before in that Session.
//   - A value may be lost at any moment, whole, but never goes back to an older state.
//   - A write is never retried. After any error but ErrNotSent it may have happened, or
//     may yet happen.
//   - An error ends the Session.
//   - Methods may be called concurrently, fail if the node falls silent, and keep no slice.
type Store interface {
	// Name decides which items the node holds, so it must be the same on every replica.
	Name() string

	// Get reads a value. A missing one is no error, and has the Token 0.
	Get(name string) (Stored, error)
	// Swap writes w if the value is still the version w.Replaces. If w.ReadBack
	// is set, it also returns what a Get sent with the write gives.
	Swap(name string, w Write) (swapped bool, after Stored, err error)
	// Append adds to the end of a value, if there is one, and does not prolong
	// its life. It returns what a Get sent with that gives.
	Append(name string, suffix []byte) (appended bool, after Stored, err error)

	// Session is the current [Version.Session], or 0 while the node is down.
	Session() uint64
	// Changed receives once a session has ended or begun.
	Changed() <-chan struct{}
}

// Stored is a value as it was read.
type Stored struct {
	Value   []byte
	Version Version
}

// A Version identifies one state of a value.
type Version struct {
	// Session is the connection on which it was read. Another connection may lead to a
	// restarted server, so there the Token matches nothing.
	Session uint64
	Token   uint64 // 0 if there is no value, which holds in any Session
}

func (v Version) exists() bool { return v.Token != 0 }

// A Write is a new value, and its conditions.
type Write struct {
	Value    []byte
	Replaces Version
	Life     time.Duration // keep it at least this long; 0 is for ever
	ReadBack bool
}
