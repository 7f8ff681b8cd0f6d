package metrics

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cupo-ratelimit/cupo/extauthz"
)

// maxLabelSets bounds the series of a process whose configuration keeps renaming
// things. Later names are counted together, as otherLabels.
const maxLabelSets = 2000

var otherLabels = labels{policy: "(other)"}

type labels struct{ policy, limit string }

// A tally counts the requests with one set of labels, by outcome. Those in
// alsoShadow are counted under another shadow limit too.
type tally [extauthz.NumOutcomes]struct{ enforced, shadow, alsoShadow atomic.Uint64 }

// decisions holds cupo_decisions_total and cupo_errors_total. A CounterVec would
// take a shared lock for each request, and can't be summed for the chart.
type decisions struct {
	tallies atomic.Pointer[map[labels]*tally] // copied on write
	growing sync.Mutex
}

func newDecisions() *decisions {
	c := new(decisions)
	c.tallies.Store(&map[labels]*tally{otherLabels: {}})
	return c
}

func (c *decisions) tallyFor(d *extauthz.Summary) *tally {
	l := labels{d.Policy, d.Limit}
	if t := find(*c.tallies.Load(), l); t != nil {
		return t
	}
	return c.grow(l)
}

func (c *decisions) add(d *extauthz.Summary) {
	if t := c.tallyFor(d); d.Shadow && d.Outcome != extauthz.Allowed {
		t[d.Outcome].shadow.Add(1)
	} else {
		t[d.Outcome].enforced.Add(1)
	}
}

// find returns the tally for l, or nil if l is new and there is room to add it.
func find(tallies map[labels]*tally, l labels) *tally {
	t := tallies[l]
	if t == nil && len(tallies) >= maxLabelSets {
		return tallies[otherLabels]
	}
	return t
}

func (c *decisions) grow(l labels) *tally {
	c.growing.Lock()
	defer c.growing.Unlock()
	t := find(*c.tallies.Load(), l)
	if t == nil {
		t = new(tally)
		grown := maps.Clone(*c.tallies.Load())
		grown[labels{strings.Clone(l.policy), strings.Clone(l.limit)}] = t
		c.tallies.Store(&grown)
	}
	return t
}

func (c *decisions) total() Traffic {
	var sum Traffic
	for _, t := range *c.tallies.Load() {
		for outcome := range extauthz.NumOutcomes {
			switch count := t[outcome].enforced.Load(); {
			case outcome == extauthz.Allowed:
				sum.Allowed += count
			case outcome == extauthz.Limited:
				sum.Limited += count
			case outcome.IsError():
				sum.Errors += count
			default:
				sum.Denied += count
			}
			sum.Shadowed += t[outcome].shadow.Load()
		}
	}
	return sum
}

var (
	decisionsDesc = prometheus.NewDesc("cupo_decisions_total",
		`Requests decided. limit is the one that refused. With shadow="true" the outcome was only reported, and the request went through; it is counted under each shadow limit that would have refused it.`,
		[]string{"policy", "limit", "outcome", "shadow"}, nil)
	errorsDesc = prometheus.NewDesc("cupo_errors_total", "Requests that could not be decided, by cause.", []string{"cause"}, nil)
)

func (c *decisions) Describe(out chan<- *prometheus.Desc) {
	out <- decisionsDesc
	out <- errorsDesc
}

func (c *decisions) Collect(out chan<- prometheus.Metric) {
	byLabels := map[[4]string]uint64{}
	var byOutcome [extauthz.NumOutcomes]uint64
	for l, t := range *c.tallies.Load() {
		for outcome := range extauthz.NumOutcomes {
			enforced, shadow := t[outcome].enforced.Load(), t[outcome].shadow.Load()+t[outcome].alsoShadow.Load()
			byLabels[[4]string{l.policy, l.limit, outcome.Verdict(), "false"}] += enforced
			byLabels[[4]string{l.policy, l.limit, outcome.Verdict(), "true"}] += shadow
			byOutcome[outcome] += enforced + shadow
		}
	}
	for values, count := range byLabels {
		if count > 0 {
			out <- prometheus.MustNewConstMetric(decisionsDesc, prometheus.CounterValue, float64(count), values[:]...)
		}
	}
	for outcome := range extauthz.NumOutcomes {
		if outcome.IsError() {
			out <- prometheus.MustNewConstMetric(errorsDesc, prometheus.CounterValue, float64(byOutcome[outcome]), outcome.String())
		}
	}
}
