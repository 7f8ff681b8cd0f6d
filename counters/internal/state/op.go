// Package state is the pure part of counters: the window arithmetic, the items that
// hold counters, their append logs, and their stored form. It has no clock, lock,
// randomness or I/O. Times are Unix milliseconds, and spans are milliseconds.
//
// Start at [Item.Apply]. The invariants are in the documentation of counters.
package state

// An ItemOp is the part of one request that concerns one item. It is all that
// another replica needs to replay the request from the item's log.
type ItemOp struct {
	Action   Action
	Counters []CounterOp
	Outcome  Outcome // set by Check and Apply
}

// A CounterOp is the part of an ItemOp that concerns one counter.
type CounterOp struct {
	Limit
	ID        uint64
	Cost      int64
	Shadow    bool
	Placement Placement
	Index     int // among the request's charges; it is not stored
	// ChargedUntil is the counter's expiry right after Cost was charged, or 0 if it was
	// not. A charge sets it. A refund and a Spilled op are given it.
	ChargedUntil int64

	Result    Result
	Misplaced bool // the Placement was wrong: swap Inline and Spilled, and retry
}

// A Result is a counter's answer. The fields are those of counters.Result.
type Result struct {
	Refused     bool
	Used, Until int64
}

// An Action is what an ItemOp does to its counters.
type Action uint8

// The actions.
const (
	Charge Action = iota // add every cost, or none
	Refund               // undo a Charge
	Peek                 // say whether the costs fit, and change nothing
)

// A Placement says where a counter is, relative to the item that an op is sent to.
type Placement uint8

const (
	// Own counters count the item's owner, and are always in the item.
	Own Placement = iota
	// Inline counters count another subject, such as a key in its account's item.
	Inline
	// Spilled counters found this item full, and have one of their own. The op charges
	// nothing here. It only stops this item from opening a second copy of the counter.
	Spilled
)

// An Outcome is an item's answer to an op. Of several, the greatest is the request's.
type Outcome uint8

// The outcomes.
const (
	Fits Outcome = iota
	Refused
	Retry // undecided: a counter is Misplaced, or its calendar window has just ended
)

// LatestExpiry is the latest that applying op at now can make a counter expire.
func (op *ItemOp) LatestExpiry(now int64) (latest int64) {
	for i := range op.Counters {
		if l := &op.Counters[i].Limit; l.Algorithm == Bucket {
			latest = max(latest, now+l.refillTime(l.Size, 0))
		} else {
			latest = max(latest, l.windowEnd(now))
		}
	}
	return latest
}
