package server

import (
	"cmp"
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
//
// In overload, requests past a limit are shed. Each late answer lowers the limit
// and each prompt one raises it, so it settles at what can be served in time.
type queue struct {
	length  atomic.Int64 // requests begun and not yet answered
	lagging atomic.Bool  // the last answer was late
	expired atomic.Int64 // expired requests, less prompt ones, since the queue was last short

	// The rest describe an overload. Races between them only shift a few requests
	// across the limit.
	limit    atomic.Int64 // 0 when there is no overload
	lastShed atomic.Int64 // in nanoseconds since epoch
	swamped  atomic.Bool  // requests have expired in spite of shedding
	starting atomic.Int64 // requests let past turnsAway, whose handlers have yet to run
}

const (
	// lateAfter is a quarter of Envoy's usual timeout. The limit can overshoot to twice this.
	lateAfter    = 50 * time.Millisecond
	largestBurst = 2500
	shortQueue   = 64
	// longestQueue bounds memory, whatever the requests are waiting for.
	longestQueue = 10_000
	// An overload is over when nothing has been shed for this long.
	calmAfter = time.Second
)

// epoch turns times into numbers that a step of the wall clock does not move.
var epoch = time.Now()

// join reports whether a request that arrives now is to be served. If so, call
// leave when it ends.
func (q *queue) join(now time.Time) bool {
	if q.starting.Load() > 0 {
		q.starting.Add(-1)
	}
	length, limit := q.length.Add(1), q.limitAt(now)
	if length <= shortQueue && q.expired.Load() != 0 {
		q.expired.Store(0)
	}
	if limit == 0 && q.lagging.Load() && max(length, q.expired.Load()) > largestBurst {
		limit = shortQueue
		q.lastShed.Store(int64(now.Sub(epoch)))
		q.limit.Store(limit)
	}
	if length > cmp.Or(limit, longestQueue) {
		q.lastShed.Store(int64(now.Sub(epoch)))
		q.length.Add(-1)
		return false
	}
	return true
}

// limitAt ends an overload that has passed.
func (q *queue) limitAt(now time.Time) int64 {
	limit := q.limit.Load()
	if limit != 0 && now.Sub(epoch)-time.Duration(q.lastShed.Load()) > calmAfter {
		q.limit.Store(0)
		q.swamped.Store(false)
		q.starting.Store(0)
		return 0
	}
	return limit
}

// turnsAway reports, of a swamped queue, whether a request is to be shed before
// its handler starts. A connection's reader can start thousands before one runs.
func (q *queue) turnsAway(now time.Time) bool {
	length, limit := q.length.Load(), q.limitAt(now)
	if limit == 0 {
		return false
	}
	if length+q.starting.Load() < limit {
		q.starting.Add(1)
		return false
	}
	// grpc-go may fail a call before its handler, so starting can be too high. It
	// must not keep an overload going by itself.
	if length > 0 {
		q.lastShed.Store(int64(now.Sub(epoch)))
	}
	return true
}

// leave writes only the length while all is well, so that cores contend for no more.
func (q *queue) leave(took time.Duration, expired bool) {
	length, late := q.length.Add(-1), took > lateAfter
	if q.lagging.Load() != late {
		q.lagging.Store(late)
	}
	switch count := q.expired.Load(); {
	case late && expired && count < 2*largestBurst:
		q.expired.Add(1)
	case !late && count > 0:
		q.expired.Add(-1)
	}

	limit := q.limit.Load()
	switch {
	case limit == 0:
		return
	case late:
		q.limit.CompareAndSwap(limit, max(limit-1, shortQueue))
	case length >= limit/2: // or else the limit has not been put to the test
		q.limit.CompareAndSwap(limit, min(limit+1, longestQueue))
	}
	if late && expired {
		q.swamped.Store(true)
	}
}
