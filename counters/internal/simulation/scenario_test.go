package simulation_test

import (
	"math/rand/v2"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
)

const (
	ms  = time.Millisecond
	day = 24 * time.Hour

	requestsPerRun = 160
	// maxDelay is the longest that a command is late, or a lost write is held up.
	maxDelay = 800 * ms
	// maxFollowedSkew is the skew past which a write from the future is moved back.
	maxFollowedSkew = 5 * time.Second
)

// A scenario is the limits of one run, and the kinds of fault that it meets.
type scenario struct {
	Replicas, Nodes int
	Algorithm       string
	Window          time.Duration // a second, or a day, which outlasts the run
	Limit           int64         // the account's; each of its two keys has two thirds of it
	SecondItem      bool          // a limit on everyone too, whose refusals lead to refunds
	Fallback        counters.Fallback
	Deadline        time.Duration // of each request

	LostCommands    bool // lost on the way there or back, or held up past their connection's end
	LateCommands    bool
	ReorderingProxy bool // a read-back overtakes its write
	Cuts            bool // one replica is cut off from one node
	NodeFreezes     bool
	NodeRestarts    bool
	Evictions       bool
	ReplicaRestarts bool
	Skew            time.Duration // the most that two replicas' clocks differ
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most) + 1))
}

func drawAlgorithm(random *rand.Rand) string {
	return pick(random, "first-request", "calendar", "sliding", "bucket")
}

// drawScenario turns most faults off, because each one loosens the bounds that hold.
func drawScenario(random *rand.Rand) scenario {
	sometimes := func() bool { return random.IntN(4) == 0 }
	return scenario{
		Replicas:   pick(random, 1, 2, 3, 3, 4),
		Nodes:      pick(random, 1, 1, 2, 3),
		Algorithm:  drawAlgorithm(random),
		Window:     pick(random, time.Second, day, day),
		Limit:      pick[int64](random, 9, 30, 120, 600),
		SecondItem: sometimes(),
		Fallback:   pick(random, counters.CountLocally, counters.Fail),
		Deadline:   pick(random, 20*ms, day, day, day),

		LostCommands:    sometimes(),
		LateCommands:    sometimes(),
		ReorderingProxy: sometimes(),
		Cuts:            sometimes(),
		NodeFreezes:     sometimes(),
		NodeRestarts:    sometimes(),
		Evictions:       sometimes(),
		ReplicaRestarts: sometimes(),
		Skew:            pick(random, 0, 0, 0, 0, 0, 200*ms, 2*time.Second, time.Minute),
	}
}

// A counter is one limit on one subject.
type counter struct {
	name   string
	charge counters.Charge
}

// counters gives those that each of the two keys is charged to.
func (s scenario) counters() (byKey [2][]*counter, err error) {
	algorithm, err := counters.ParseAlgorithm(s.Algorithm)
	if err != nil {
		return byKey, err
	}
	window, err := counters.ParseWindow(map[time.Duration]string{time.Second: "1s", day: "1d"}[s.Window])
	if err != nil {
		return byKey, err
	}
	meter, err := counters.NewMeter("api", "limit", algorithm, window, nil)
	define := func(name, owner string, limit int64) *counter {
		return &counter{name, counters.Charge{Meter: meter, Subject: counters.Bounded(name), Owner: counters.Bounded(owner), Limit: limit}}
	}
	shared := []*counter{define("account", "account", s.Limit)}
	if s.SecondItem {
		shared = append(shared, define("everyone", "everyone", s.Limit*2/3))
		shared[1].charge.Breadth = 1
	}
	for i, key := range []string{"key a", "key b"} {
		byKey[i] = append([]*counter{define(key, "account", s.Limit*2/3)}, shared...)
	}
	return byKey, err
}
