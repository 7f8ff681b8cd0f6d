package counters

import "time"

// A Store keeps named values that replicas share, and changes one at a time
// atomically. It may lose any value at any moment. Its methods are called from
// many goroutines, return within a short time of their own choosing, and keep no
// value that they are given.
//
// An error means that the store is out of reach, and that a write may or may
// not have happened.
type Store interface {
	// Get reads a value.
	Get(name string) (Stored, error)
	// Swap writes w if the value is still the version w.Replaces. If w.ReadBack
	// is set, it also returns what a Get right after the write gives.
	Swap(name string, w Write) (swapped bool, after Stored, err error)
	// Append adds to the end of a value, if there is one, and does not prolong
	// its life. It returns what a Get right after that gives.
	Append(name string, suffix []byte) (appended bool, after Stored, err error)

	// Session is the current [Version.Session] for a name, or 0 while it is out of reach.
	Session(name string) uint64
	// Reconnected receives once some name has a new session.
	Reconnected() <-chan struct{}
}

// Stored is a value as it was read.
type Stored struct {
	Value   []byte
	Version Version
}

// A Version identifies one state of a value.
type Version struct {
	// Session is the connection on which it was read. Another connection may
	// lead to a restarted server, where the Token means something else.
	Session uint64
	// Token is 0 if there is no value.
	Token uint64
}

func (v Version) exists() bool { return v.Token != 0 }

// A Write is a new value, and its conditions.
type Write struct {
	Value    []byte
	Replaces Version
	Life     time.Duration // keep it at least this long; 0 is for ever
	ReadBack bool
}
