// Package driver sends load to a limiter while costing far less than the
// limiter does, so that the two can share a small machine. Messages are encoded
// by the caller, and of a reply only the verdict is read.
package driver

import (
	"cmp"
	"crypto/tls"
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

// replyGrace is how long after a load's end its last replies may take.
const replyGrace = 30 * time.Second

// A Load says what to send, where, and how fast.
type Load struct {
	Addrs   []string    // requests are spread over these
	TLS     *tls.Config // nil: plain text
	Conns   int         // connections to each address; 0 means 2
	Streams int         // requests in flight on a connection, at most; 0 means 64

	// Rate is requests a second over all addresses. Each is timed from the moment
	// it was due, so a server that stalls can't hide the queue that it caused.
	// With a Rate of 0, each reply sets off the next request.
	Rate float64

	// Sending stops after Duration, or after Count requests if that is sooner.
	Duration time.Duration
	Count    int // 0: no bound but Duration

	// Timeout is the deadline that a gRPC server is told of; 0 means 1 s, as
	// in envoy.yaml.
	Timeout time.Duration

	// Request appends request number n, counted from 0, to buf.
	Request func(buf []byte, n int) []byte
	// Reply, if set, is shown the gRPC reply to request n, and may not keep it.
	// Both functions are called from several goroutines at once.
	Reply func(n int, reply []byte)
}

func (l Load) withDefaults() (Load, error) {
	if len(l.Addrs) == 0 || l.Duration <= 0 || l.Request == nil {
		return l, errors.New("a load needs Addrs, a Duration and a Request")
	}
	l.Conns = cmp.Or(l.Conns, 2)
	l.Streams = cmp.Or(l.Streams, 64)
	l.Timeout = cmp.Or(l.Timeout, time.Second)
	return l, nil
}

// A schedule numbers a load's requests and says when they end.
type schedule struct {
	Load
	start   time.Time
	claimed atomic.Int64
}

// claim gives a closed loop its next request, while there is one. However short
// the load, there is a first.
func (s *schedule) claim(now time.Time) (n int, ok bool) {
	if now.Sub(s.start) >= s.Duration && s.claimed.Load() > 0 {
		return 0, false
	}
	n = int(s.claimed.Add(1)) - 1
	return n, s.Count == 0 || n < s.Count
}

// due is when an open loop should send request n.
func (s *schedule) due(n int) time.Time {
	return s.start.Add(time.Duration(float64(n) / s.Rate * float64(time.Second)))
}

func (s *schedule) deadline() time.Time { return s.start.Add(s.Duration + replyGrace) }

// A Tally is what became of some requests.
type Tally struct {
	Statuses  map[int]int     // replies, by the HTTP status that a client gets; 200 for an admission
	Latencies []time.Duration // of those replies, shortest first
	Failed    int             // requests that got no verdict
	Failure   string          // why, for one of them
}

// Sent is the number of requests, answered or not.
func (t *Tally) Sent() int { return len(t.Latencies) + t.Failed }

// Quantile is the latency that a share q of the replies did not exceed.
func (t *Tally) Quantile(q float64) time.Duration {
	if len(t.Latencies) == 0 {
		return 0
	}
	return t.Latencies[min(int(q*float64(len(t.Latencies))), len(t.Latencies)-1)]
}

func newTally() Tally { return Tally{Statuses: map[int]int{}} }

func (t *Tally) answered(status int, took time.Duration) {
	t.Statuses[status]++
	t.Latencies = append(t.Latencies, took)
}

func (t *Tally) failed(requests int, why string) {
	if requests > 0 {
		t.Failed += requests
		t.Failure = cmp.Or(t.Failure, why)
	}
}

func sum(tallies []Tally) Tally {
	total := newTally()
	for _, t := range tallies {
		for status, replies := range t.Statuses {
			total.Statuses[status] += replies
		}
		total.Latencies = append(total.Latencies, t.Latencies...)
		total.failed(t.Failed, t.Failure)
	}
	slices.Sort(total.Latencies)
	return total
}

// A Result is the outcome of a Load. The requests sent were numbers 0 to Sent()-1.
type Result struct {
	Tally
	ByAddr  []Tally       // in the order of Load.Addrs
	Elapsed time.Duration // from the first request to the last reply
}

// result adds up the tallies of connections, of which number i went to address
// i modulo the number of addresses.
func (s *schedule) result(conns []Tally) Result {
	r := Result{Elapsed: time.Since(s.start)}
	for addr := range s.Addrs {
		var own []Tally
		for i := addr; i < len(conns); i += len(s.Addrs) {
			own = append(own, conns[i])
		}
		r.ByAddr = append(r.ByAddr, sum(own))
	}
	r.Tally = sum(r.ByAddr)
	return r
}
