package counters

import (
	"math/bits"
	"slices"
)

const (
	// exactLog is the largest sliding limit that keeps every millisecond apart.
	exactLog = 1000
	// Above it, charges within one of this many slices of the window share the
	// latest one's expiry: the log stays small, and a refusal may be that early.
	coarseLog = 250

	// longest caps every computed span, so that sums of times cannot overflow.
	longest = 10 * maxWindow
)

// A counter is the state of one limit for one subject. The functions in this
// file are the whole arithmetic: they read no clock and touch no store.
type counter struct {
	id        uint64
	algorithm Algorithm
	reset     Epoch
	used      int64
	expires   int64 // from then on, nothing in it counts

	log []hit // Sliding: what makes up used, oldest first

	// Bucket: at the time refilledAt, part/window of the next token was back.
	refilledAt, part int64
}

// A hit is an amount that counts until it expires.
type hit struct{ expires, amount int64 }

// A rule is a limit with the number in force for one caller.
type rule struct {
	algorithm Algorithm
	window    int64
	size      int64 // the most that can be used at once
	rate      int64 // Bucket: tokens back in each window
	closes    int64 // Calendar: the end of the current window
	reset     Epoch
}

// at is what remains of c at now.
func (c counter) at(now int64, r *rule) counter {
	if c.expires <= now || c.reset < r.reset || c.algorithm != r.algorithm {
		return counter{id: c.id, algorithm: r.algorithm, reset: max(c.reset, r.reset), refilledAt: now}
	}
	if c.algorithm == Bucket && now > c.refilledAt {
		back, part := mulDiv(now-c.refilledAt, r.rate, c.part, r.window)
		c.used, c.part, c.refilledAt = c.used-back, part, now
		if c.used <= 0 {
			c.used, c.part = 0, 0
		}
	}
	return c.withoutHitsUpTo(now)
}

func (c counter) withoutHitsUpTo(now int64) counter {
	for len(c.log) > 0 && c.log[0].expires <= now {
		c.used -= c.log[0].amount
		c.log = c.log[1:]
	}
	return c
}

// judge says whether cost fits c, which must be at now.
func (c *counter) judge(now int64, r *rule, cost int64) Result {
	refused := cost > 0 && c.used+cost > r.size
	fall := max(c.used-r.size, 0) + 1
	if refused {
		fall = c.used + cost - r.size
	}
	return Result{Refused: refused, Used: c.used, Until: c.fallenBy(fall, now, r)}
}

// fallenBy is when c will hold n less than now. If it never will, because it is
// empty or a cost is above the limit, that is the end of a window opened now.
func (c *counter) fallenBy(n, now int64, r *rule) int64 {
	if n > c.used {
		return r.windowEnd(now)
	}
	if c.algorithm == Bucket {
		return min(now+r.refillTime(n, c.part), c.expires)
	}
	for _, h := range c.log {
		if n -= h.amount; n <= 0 {
			return h.expires
		}
	}
	return c.expires
}

// take adds cost to c, which must be at now.
func (c *counter) take(now int64, r *rule, cost int64) {
	c.used += cost
	switch r.algorithm {
	case FirstRequest, Calendar:
		if c.used == cost {
			c.expires = r.windowEnd(now)
		}
	case Sliding:
		grain := int64(1)
		if r.size > exactLog {
			grain = r.window / coarseLog
		}
		c.expires = max(c.expires, r.windowEnd(now))
		if last := len(c.log) - 1; last >= 0 && c.log[last].expires/grain == c.expires/grain {
			c.log[last] = hit{c.expires, c.log[last].amount + cost}
		} else {
			c.log = append(c.log, hit{c.expires, cost})
		}
	case Bucket:
		c.expires = now + r.refillTime(c.used, c.part)
	}
}

// giveBack undoes a take that left the counter expiring at charged. It does
// nothing once that charge has stopped counting, so no later window gains by it.
func (c *counter) giveBack(now int64, r *rule, cost, charged int64) {
	if charged <= now || c.used < cost || c.reset > r.reset {
		return
	}
	switch r.algorithm {
	case FirstRequest, Calendar:
		if c.expires != charged {
			return
		}
	case Sliding:
		i := slices.IndexFunc(c.log, func(h hit) bool { return h.expires >= charged })
		if i < 0 || c.log[i].amount < cost {
			return
		}
		if c.log[i].amount -= cost; c.log[i].amount == 0 {
			c.log = slices.Delete(c.log, i, i+1)
		}
		if len(c.log) > 0 {
			c.expires = c.log[len(c.log)-1].expires
		}
	case Bucket:
		c.expires = now + r.refillTime(c.used-cost, c.part)
	}
	if c.used -= cost; c.used == 0 {
		c.expires = now
	}
}

// outranks says which of two open copies of a counter to believe.
func (c *counter) outranks(other *counter, now int64) bool {
	switch {
	case c.reset != other.reset:
		return c.reset > other.reset
	case c.algorithm == Bucket:
		return c.expires > other.expires // the emptier bucket is full later
	default:
		return c.withoutHitsUpTo(now).used > other.withoutHitsUpTo(now).used
	}
}

func (r *rule) windowEnd(now int64) int64 {
	if r.algorithm == Calendar {
		return r.closes
	}
	return now + r.window
}

// horizon is the latest that a charge made now can make its counter expire.
func (r *rule) horizon(now int64) int64 {
	if r.algorithm == Bucket {
		return now + r.refillTime(r.size, 0)
	}
	return r.windowEnd(now)
}

// refillTime is how long a bucket takes to get tokens back, given part of the first.
func (r *rule) refillTime(tokens, part int64) int64 {
	if tokens <= 0 {
		return 0
	}
	span, _ := mulDiv(tokens-1, r.window, max(r.window-part, 1)+r.rate-1, r.rate)
	return min(span, longest)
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
