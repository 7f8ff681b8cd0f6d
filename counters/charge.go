package counters

import (
	"cmp"
	"time"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

// MaxLimit is the largest limit, burst or cost.
const MaxLimit = state.MaxLimit

// A Charge asks for Cost from the counter of one Meter and Subject.
type Charge struct {
	Meter   *Meter
	Subject Subject
	// Owner names the item that holds the counter. Charges of one policy with the same
	// Owner are taken in one atomic step. The Subject itself will do.
	Owner Subject
	// OtherOwner is the one other Owner that this Meter and Subject may ever be given, if
	// there is any. A counter that is open in its item stays there until it closes.
	OtherOwner Subject
	// MovedUntil is [Controls.MovedUntil] for the use of OtherOwner. Until then a counter
	// is looked for there before it is opened. One of an hour or longer always is.
	MovedUntil int64
	// Breadth ranks how widely the Owner is shared. Narrow items are charged
	// first, so that a refusal there never touches what others depend on.
	Breadth uint8

	Limit int64 // 1 to MaxLimit
	Burst int64 // the size of a Bucket; 0 means Limit
	Cost  int64 // 0 reads the counter, and always fits
	// A Shadow charge refuses nothing and fails nothing. It is left out if it does not
	// fit, or if its item cannot be used.
	Shadow bool
	// Reset is the latest reset that covers the Subject, from [Controls.LastReset].
	Reset Epoch

	// Result is filled in by [Limiter.Take].
	Result Result
}

// A Result is what one counter had to say. If the request was refused it
// describes the counter without the charge, and otherwise with it.
type Result struct {
	Refused   bool  // the charge did not fit this counter
	Used      int64 // may be above a limit that was lowered
	Remaining int64 // never negative
	// Until is when the charge will fit, if Refused, and otherwise when
	// Remaining next rises. It is in Unix milliseconds.
	Until int64
	// Wait is the time from the decision to Until, and above 0.
	Wait time.Duration
}

// An Epoch identifies a reset; later ones are greater. 0 is "never reset".
type Epoch int64

// Capacity is the most that can remain: a bucket's burst, or else the limit.
func (c *Charge) Capacity() int64 { return cmp.Or(c.Burst, c.Limit) }
