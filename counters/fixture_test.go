package counters_test

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
)

// start is on the minute, on a Monday.
var start = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// A clock is moved by hand.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time       { return start.Add(time.Duration(c.elapsed.Load())) }
func (c *clock) set(d time.Duration)  { c.elapsed.Store(int64(d)) }
func (c *clock) pass(d time.Duration) { c.elapsed.Add(int64(d)) }

// A cluster is replicas that share a node and, unless told otherwise, a clock.
type cluster struct {
	node
	t     *testing.T
	clock clock
	log   lockedBuffer
}

func (c *cluster) store() counters.Store { return c.connect(c.t, c.logger()) }

func (c *cluster) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&c.log, nil)) }

func (c *cluster) replica() *counters.Limiter { return c.replicaOn(c.store(), c.clock.now) }

func (c *cluster) replicaOn(store counters.Store, now func() time.Time) *counters.Limiter {
	options := counters.Options{Now: now, Log: c.logger()}
	if store != nil {
		options.Nodes = []counters.Store{store}
	}
	l := counters.New(options)
	c.t.Cleanup(l.Close)
	return l
}

// onEveryNode runs a behaviour on a new cluster for each kind of node.
func onEveryNode(t *testing.T, behaviour func(t *testing.T, c *cluster)) {
	for _, kind := range nodeKinds() {
		t.Run(kind.name, func(t *testing.T) {
			kind.run(t, func(t *testing.T) {
				c := &cluster{t: t}
				c.node = kind.start(t, c.clock.now)
				behaviour(t, c)
			})
		})
	}
}

// onEveryStore runs a behaviour in one process, and over three replicas on each
// kind of node. Each call of next gives the replica whose turn it is.
func onEveryStore(t *testing.T, behaviour func(t *testing.T, next func() *counters.Limiter, clock *clock)) {
	t.Run("in process", func(t *testing.T) {
		c := &cluster{t: t}
		behaviour(t, inTurn(c.replicaOn(nil, c.clock.now)), &c.clock)
	})
	onEveryNode(t, func(t *testing.T, c *cluster) {
		behaviour(t, inTurn(c.replica(), c.replica(), c.replica()), &c.clock)
	})
}

func inTurn(replicas ...*counters.Limiter) func() *counters.Limiter {
	var turn atomic.Int64
	return func() *counters.Limiter { return replicas[int(turn.Add(1))%len(replicas)] }
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func meter(name string, algorithm counters.Algorithm, window string) *counters.Meter {
	return zonedMeter(name, algorithm, window, nil)
}

func zonedMeter(name string, algorithm counters.Algorithm, window string, zone *time.Location) *counters.Meter {
	w, err := counters.ParseWindow(window)
	if err != nil {
		panic(err)
	}
	m, err := counters.NewMeter("api", name, algorithm, w, zone)
	if err != nil {
		panic(err)
	}
	return m
}

var (
	algorithms = []counters.Algorithm{counters.FirstRequest, counters.Calendar, counters.Sliding, counters.Bucket}
	acme       = counters.Bounded("account", "acme")
	perMinute  = meter("key", counters.FirstRequest, "1m")
)

// single is a charge of 1 on a counter with an item to itself.
func single(m *counters.Meter, subject string, limit int64) counters.Charge {
	s := counters.Bounded("key", subject)
	return counters.Charge{Meter: m, Subject: s, Owner: s, Limit: limit, Cost: 1}
}

// tiers makes the charges of a key of acme: its own limit, then the account's.
func tiers(algorithm counters.Algorithm, keyLimit, accountLimit int64) func(key string) []counters.Charge {
	perKey, perAccount := meter("key", algorithm, "1m"), meter("account", algorithm, "1m")
	return func(key string) []counters.Charge {
		return []counters.Charge{
			{Meter: perKey, Subject: counters.Bounded("key", key), Owner: acme, Limit: keyLimit, Cost: 1},
			{Meter: perAccount, Subject: acme, Owner: acme, Limit: accountLimit, Cost: 1},
		}
	}
}

type failer interface {
	Errorf(format string, args ...any)
}

// take makes one request, and returns each charge's result.
func take(t failer, l *counters.Limiter, charges ...counters.Charge) (bool, []counters.Result) {
	charges = append([]counters.Charge(nil), charges...)
	reservation, err := l.Take(context.Background(), charges, counters.CountLocally)
	if err != nil {
		t.Errorf("Take: %v", err)
	}
	results := make([]counters.Result, len(charges))
	for i, c := range charges {
		results[i] = c.Result
	}
	return reservation.Admitted, results
}

// wantAdmitted sends requests one after another, and checks how many pass.
func wantAdmitted(t *testing.T, want, of int, next func() *counters.Limiter, charges ...counters.Charge) {
	t.Helper()
	got := 0
	for range of {
		if admitted, _ := take(t, next(), charges...); admitted {
			got++
		}
	}
	if got != want {
		t.Fatalf("%d of %d requests were admitted, want %d", got, of, want)
	}
}

func used(t *testing.T, l *counters.Limiter, c counters.Charge) int64 {
	t.Helper()
	c.Cost = 0
	_, results := take(t, l, c)
	return results[0].Used
}
