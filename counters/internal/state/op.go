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
	// Writer is the part of each counter's ledger that records the op, or 0 for none.
	Writer uint64
	// Generation is the item's when it took the charge. A refund is given it, and does
	// nothing in any other generation, which may not hold the charge.
	Generation uint64
	Outcome    Outcome // set by Check and Apply
}

// A CounterOp is the part of an ItemOp that concerns one counter.
type CounterOp struct {
	Limit
	ID        uint64
	Cost      int64
	Shadow    bool
	Placement Placement
	// Verified says that the caller has made sure of having the counter's only open copy.
	Verified bool
	Index    int // among the request's charges; it is not stored
	// ChargedUntil is the counter's expiry right after Cost was charged, or 0 if it was
	// not. A charge sets it. A refund and an op on a spilled counter are given it.
	ChargedUntil int64

	Result Result
	// Misplaced says that the Placement was wrong: an Inline counter has spilled, or the
	// other way about. HasRoom says that one which has spilled should be Listed.
	Misplaced, HasRoom bool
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
	Charge   Action = iota // add every cost, or none
	Refund                 // undo a Charge, or a part of one
	Peek                   // say whether the costs fit, and change nothing
	Overdraw               // add every cost, whether it fits or not
)

// A Placement says where a counter is, relative to the item that an op is sent to.
type Placement uint8

const (
	// Own counters are in this item, however full it is.
	Own Placement = iota
	// Inline counters count another subject than the item's owner, such as a key in its
	// account's item. They are in this item if it has room.
	Inline
	// Spilled counters found this item full, and have one of their own. The op charges
	// nothing here. It only stops this item from opening a second copy of the counter.
	Spilled
	// Listed counters have spilled too, but the item now has room to note which they are.
	// So they no longer make other counters spill.
	Listed
)

// Elsewhere says whether the counter is in another item.
func (p Placement) Elsewhere() bool { return p >= Spilled }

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
