package state

import (
	"math/bits"
	"slices"
)

// The range of a window's length, and the largest limit, burst or cost.
const (
	MinWindow = 1000
	MaxWindow = 366 * 24 * 60 * 60 * 1000
	MaxLimit  = 1_000_000_000_000
)

const (
	// A sliding limit up to maxExactHits keeps a hit for each millisecond. A larger one
	// keeps one for each of coarseHits slices of its window, and may refuse a slice early.
	maxExactHits = 1000
	coarseHits   = 250
	// maxRefillTime keeps sums of times from overflowing.
	maxRefillTime = 10 * MaxWindow
)

// An Algorithm says when a charge stops counting.
type Algorithm uint8

// The algorithms, which package counters describes.
const (
	FirstRequest Algorithm = 1 + iota
	Calendar
	Sliding
	Bucket
)

func (a Algorithm) String() string {
	return [...]string{FirstRequest: "first-request", Calendar: "calendar", Sliding: "sliding", Bucket: "bucket"}[a]
}

// A Limit is what a counter is held to, for one request.
type Limit struct {
	Algorithm   Algorithm
	Window      int64
	Size        int64 // the most that can be used at once
	Rate        int64 // Bucket: the tokens that come back in each window
	CalendarEnd int64 // Calendar: the end of the current window
	Reset       int64 // a counter from before this reset starts again
}

// A counter is the state of one limit for one subject.
type counter struct {
	id        uint64
	algorithm Algorithm
	reset     int64 // the latest reset that it has seen
	used      int64
	expires   int64 // from then on nothing in it counts; until then it is "open"
	hits      []hit // Sliding: what makes up used, oldest first
	// Bucket: at the time refilledAt, the fraction part/Window of the next token was back.
	refilledAt, part int64
	ledger           *ledger // nil, unless it was charged while replicas might have been counting apart
}

// A hit is an amount that counts until it expires.
type hit struct{ expires, amount int64 }

// appendHit adds h to hits. To coarsen, it joins the last hit to h, whose expiry is
// later, so that the list stays short and nothing is freed early.
func appendHit(hits []hit, h hit, coarsen bool) []hit {
	if last := len(hits) - 1; coarsen {
		h.amount, hits = h.amount+hits[last].amount, hits[:last]
	}
	return append(hits, h)
}

// at is what remains of c at now. Call it before check, charge or refund.
func (c counter) at(now int64, l *Limit) counter {
	if c.expires <= now || c.reset < l.Reset || c.algorithm != l.Algorithm {
		return counter{id: c.id, algorithm: l.Algorithm, reset: max(c.reset, l.Reset), refilledAt: now}
	}
	if c.algorithm == Bucket && now > c.refilledAt {
		back, part := mulDiv(now-c.refilledAt, l.Rate, c.part, l.Window)
		c.used, c.part, c.refilledAt = c.used-back, part, now
		if c.used <= 0 {
			c.used, c.part = 0, 0
		}
	}
	return c.withoutExpiredHits(now)
}

func (c counter) withoutExpiredHits(now int64) counter {
	for len(c.hits) > 0 && c.hits[0].expires <= now {
		c.used, c.hits = c.used-c.hits[0].amount, c.hits[1:]
	}
	return c
}

// check says whether cost fits. If not, Until is when it will; if so, when more is free.
func (c *counter) check(now int64, l *Limit, cost int64) Result {
	if excess := c.used + cost - l.Size; cost > 0 && excess > 0 {
		return Result{Refused: true, Used: c.used, Until: c.whenFreed(excess, now, l)}
	}
	return Result{Used: c.used, Until: c.whenFreed(max(c.used-l.Size, 0)+1, now, l)}
}

// whenFreed is when c will hold n less than now. If it never will, because it is
// empty or a cost is above the limit, that is the end of a window opened now.
func (c *counter) whenFreed(n, now int64, l *Limit) int64 {
	if n > c.used {
		return l.windowEnd(now)
	}
	if c.algorithm == Bucket {
		return min(now+l.refillTime(n, c.part), c.expires)
	}
	for _, h := range c.hits {
		if n -= h.amount; n <= 0 {
			return h.expires
		}
	}
	return c.expires
}

func (c *counter) charge(now int64, l *Limit, cost int64) {
	c.used += cost
	switch l.Algorithm {
	case FirstRequest, Calendar:
		if c.used == cost {
			c.expires = l.windowEnd(now)
		}
	case Sliding:
		slice := int64(1)
		if l.Size > maxExactHits {
			slice = l.Window / coarseHits
		}
		c.expires = max(c.expires, l.windowEnd(now))
		sameSlice := len(c.hits) > 0 && c.hits[len(c.hits)-1].expires/slice == c.expires/slice
		c.hits = appendHit(c.hits, hit{c.expires, cost}, sameSlice)
	case Bucket:
		c.expires = now + l.refillTime(c.used, c.part)
	}
}

// refund undoes a charge that left the counter expiring at chargedUntil, and says whether
// it did. It does nothing once that charge has stopped counting, so no later window gains.
func (c *counter) refund(now int64, l *Limit, cost, chargedUntil int64) bool {
	if chargedUntil <= now || c.used < cost || c.reset > l.Reset {
		return false
	}
	switch l.Algorithm {
	case FirstRequest, Calendar:
		if c.expires != chargedUntil {
			return false
		}
	case Sliding:
		i := slices.IndexFunc(c.hits, func(h hit) bool { return h.expires >= chargedUntil })
		if i < 0 || c.hits[i].amount < cost {
			return false
		}
		if c.hits[i].amount -= cost; c.hits[i].amount == 0 {
			c.hits = slices.Delete(c.hits, i, i+1)
		}
		if len(c.hits) > 0 {
			c.expires = c.hits[len(c.hits)-1].expires
		}
	case Bucket:
		c.expires = now + l.refillTime(c.used-cost, c.part)
	}
	if c.used -= cost; c.used == 0 {
		c.expires = now
	}
	return true
}

func (l *Limit) windowEnd(now int64) int64 {
	if l.Algorithm == Calendar {
		return l.CalendarEnd
	}
	return now + l.Window
}

// refillTime is how long a bucket takes to get tokens back, given part of the first.
func (l *Limit) refillTime(tokens, part int64) int64 {
	if tokens <= 0 {
		return 0
	}
	span, _ := mulDiv(tokens-1, l.Window, max(l.Window-part, 1)+l.Rate-1, l.Rate)
	return min(span, maxRefillTime)
}

// mulDiv divides a*b+add by d, none of them negative. The quotient saturates.
func mulDiv(a, b, add, d int64) (quotient, remainder int64) {
	const most = 1 << 62
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(add), 0)
	if hi += carry; hi >= uint64(d) {
		return most, 0
	}
	q, r := bits.Div64(hi, lo, uint64(d))
	return int64(min(q, most)), int64(r)
}
