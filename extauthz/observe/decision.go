package observe

import (
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A Decision is what became of one request.
type Decision struct {
	// Policy and Limit become labels, so they are names from the configuration
	// or empty, and never text from a request. Limit is the one that refused.
	Policy, Limit string
	Outcome       Outcome
	// Shadow says that the Outcome was only reported: the request went through.
	Shadow bool
	// Cause is read when the Outcome is [Error].
	Cause Cause
	// Key and Account are ids, set whenever the caller is known, even if it is
	// blocked. They are retained, so they must not point into a reused buffer.
	Key, Account string
	Took         time.Duration
}

// An Outcome is a verdict, by the name that x-cupo-verdict gives it.
type Outcome uint8

// The outcomes, each with the status that a client sees.
const (
	Allowed      Outcome = iota
	Limited              // 429
	Unauthorized         // 401
	Forbidden            // 403
	Invalid              // 400
	Error                // 500 or 503
	outcomes
)

func (o Outcome) String() string {
	return [outcomes]string{"allowed", "limited", "unauthorized", "forbidden", "invalid", "error"}[o]
}

// A Cause is why a request could not be decided.
type Cause uint8

// The causes of an [Error].
const (
	Internal   Cause = iota // a panic, or anything not listed
	NoPolicy                // an unknown policy name, or none
	Lookup                  // the key could not be checked
	Store                   // memcached is down, under on_store_error: deny
	Contended               // conflicts outlasted the deadline
	Overloaded              // shed
	Expired                 // Envoy had given up
	causes
)

func (c Cause) String() string {
	return [causes]string{"internal", "no_policy", "lookup", "store", "contended", "overloaded", "expired"}[c]
}

// maxRules bounds the series of a process whose configuration keeps renaming
// things. Later names are counted together, as otherRule.
const maxRules = 2000

var otherRule = rule{policy: "(other)"}

type rule struct{ policy, limit string }

type tally [outcomes]struct{ enforced, shadow atomic.Uint64 }

// decisions is the counter cupo_decisions_total. A CounterVec would take a
// shared lock for each request, and can't be summed for the chart.
type decisions struct {
	tallies atomic.Pointer[map[rule]*tally] // replaced, never changed
	growing sync.Mutex
}

func newDecisions() *decisions {
	c := new(decisions)
	c.tallies.Store(&map[rule]*tally{otherRule: {}})
	return c
}

func (c *decisions) add(d *Decision) {
	r := rule{d.Policy, d.Limit}
	t := find(*c.tallies.Load(), r)
	if t == nil {
		t = c.grow(r)
	}
	if d.Shadow && d.Outcome != Allowed {
		t[d.Outcome].shadow.Add(1)
	} else {
		t[d.Outcome].enforced.Add(1)
	}
}

// find returns nil if r is new and there is room for it.
func find(tallies map[rule]*tally, r rule) *tally {
	t := tallies[r]
	if t == nil && len(tallies) >= maxRules {
		return tallies[otherRule]
	}
	return t
}

func (c *decisions) grow(r rule) *tally {
	c.growing.Lock()
	defer c.growing.Unlock()
	t := find(*c.tallies.Load(), r)
	if t == nil {
		t = new(tally)
		grown := maps.Clone(*c.tallies.Load())
		grown[rule{strings.Clone(r.policy), strings.Clone(r.limit)}] = t
		c.tallies.Store(&grown)
	}
	return t
}

func (c *decisions) total() Traffic {
	var sum Traffic
	for _, t := range *c.tallies.Load() {
		sum.Allowed += t[Allowed].enforced.Load()
		sum.Limited += t[Limited].enforced.Load()
		sum.Denied += t[Unauthorized].enforced.Load() + t[Forbidden].enforced.Load() + t[Invalid].enforced.Load()
		sum.Errors += t[Error].enforced.Load()
		for outcome := range outcomes {
			sum.Shadowed += t[outcome].shadow.Load()
		}
	}
	return sum
}

var decisionsDesc = prometheus.NewDesc("cupo_decisions_total",
	`Requests decided. limit is the one that refused. With shadow="true" the outcome was only reported, and the request went through.`,
	[]string{"policy", "limit", "outcome", "shadow"}, nil)

func (c *decisions) Describe(out chan<- *prometheus.Desc) { out <- decisionsDesc }

func (c *decisions) Collect(out chan<- prometheus.Metric) {
	for r, t := range *c.tallies.Load() {
		for outcome := range outcomes {
			emit := func(count uint64, shadow bool) {
				if count > 0 {
					out <- prometheus.MustNewConstMetric(decisionsDesc, prometheus.CounterValue, float64(count),
						r.policy, r.limit, outcome.String(), strconv.FormatBool(shadow))
				}
			}
			emit(t[outcome].enforced.Load(), false)
			emit(t[outcome].shadow.Load(), true)
		}
	}
}
