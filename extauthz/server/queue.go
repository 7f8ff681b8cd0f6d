package server

import (
	"sync/atomic"
	"time"
)

// A queue decides which requests to shed.
//
// When the CPU is the limit, a handler runs from start to end in microseconds,
// and the backlog stands unseen in socket buffers, where no deadline has begun
// to run. So the server keeps its HTTP/2 window small. A call's headers are not
// flow-controlled and arrive at once, while its message waits its turn in Envoy:
// the time that a handler waits for its message is the time spent in the queue.
//
// A long wait alone is a burst, which is served. It is overload once more
// requests have waited long than a burst holds, with no let-up between them.
type queue struct {
	length  atomic.Int64 // requests begun and not yet answered
	lagging atomic.Bool  // the last request to get its turn was late
	late    atomic.Int64 // late requests, less prompt ones, since the queue was last short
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
// waited when its turn comes, and leave when it is answered.
func (q *queue) join(now time.Time) bool {
	length := q.length.Add(1)
	if length <= shortQueue {
		if q.late.Load() != 0 {
			q.late.Store(0)
		}
		return true
	}
	if length > longestQueue || q.lagging.Load() && q.overloaded(now.Sub(epoch)) {
		q.leave()
		return false
	}
	return true
}

func (q *queue) overloaded(now time.Duration) bool {
	if q.late.Load() <= largestBurst && int64(now) >= q.overloadedUntil.Load() {
		return false
	}
	q.overloadedUntil.Store(int64(now + overloadMemory))
	return true
}

// waited writes nothing while all is well, so that cores do not contend for it.
func (q *queue) waited(wait time.Duration) {
	late := wait > lateAfter
	if q.lagging.Load() != late {
		q.lagging.Store(late)
	}
	switch count := q.late.Load(); {
	case late && count < 2*largestBurst:
		q.late.Add(1)
	case !late && count > 0:
		q.late.Add(-1)
	}
}

func (q *queue) leave() { q.length.Add(-1) }
