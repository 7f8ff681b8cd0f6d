package server

import (
	"sync/atomic"
	"time"
)

// A queue decides which requests to shed, from how many are in progress and how
// long they take.
//
// Left to itself, the backlog of a server that is short of CPU stands unseen in
// socket buffers, where no deadline has begun to run. So the server keeps its
// HTTP/2 window small. A call's headers are not flow-controlled, and Envoy sends
// them at once: the handler starts, and is counted while it waits for its message.
//
// Late answers alone are a burst, which is served however slowly. They are
// overload once more requests than a burst holds are in progress or, on a server
// too slow to gather that many within Envoy's timeout, have expired.
type queue struct {
	length  atomic.Int64 // requests begun and not yet answered
	lagging atomic.Bool  // the last answer was late
	expired atomic.Int64 // expired requests, less prompt ones, since the queue was last short
	// overloadedUntil, in nanoseconds since epoch, spares lasting overload from
	// being proved again each time that shedding has emptied the queue.
	overloadedUntil atomic.Int64
}

const (
	// lateAfter is a quarter of Envoy's usual timeout. At twice the capacity,
	// those who are in the queue when shedding starts wait twice this.
	lateAfter    = 50 * time.Millisecond
	largestBurst = 2500
	shortQueue   = 64
	// longestQueue bounds memory, whatever the requests are waiting for.
	longestQueue   = 10_000
	overloadMemory = time.Second
)

// epoch turns times into numbers that a step of the wall clock does not move.
var epoch = time.Now()

// join reports whether a request that arrives now is to be served. If so, call
// leave when it ends.
func (q *queue) join(now time.Time) bool {
	length := q.length.Add(1)
	if length <= shortQueue {
		if q.expired.Load() != 0 {
			q.expired.Store(0)
		}
		return true
	}
	if length > longestQueue || q.lagging.Load() && q.overloaded(length, now.Sub(epoch)) {
		q.length.Add(-1)
		return false
	}
	return true
}

func (q *queue) overloaded(length int64, now time.Duration) bool {
	if max(length, q.expired.Load()) <= largestBurst && int64(now) >= q.overloadedUntil.Load() {
		return false
	}
	q.overloadedUntil.Store(int64(now + overloadMemory))
	return true
}

// leave writes only the length while all is well, so that cores contend for no more.
func (q *queue) leave(took time.Duration, expired bool) {
	q.length.Add(-1)
	late := took > lateAfter
	if q.lagging.Load() != late {
		q.lagging.Store(late)
	}
	switch count := q.expired.Load(); {
	case late && expired && count < 2*largestBurst:
		q.expired.Add(1)
	case !late && count > 0:
		q.expired.Add(-1)
	}
}
