// Package metrics keeps what one replica knows about its own traffic: the
// Prometheus metrics, the busiest keys, and the last few minutes for a chart.
// Its memory is fixed, whatever clients send.
package metrics

import (
	"hash/maphash"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/cupo-ratelimit/cupo/extauthz"
)

// A Recorder is told of every decision and reload. It is safe for concurrent
// use, and runs no goroutine.
type Recorder struct {
	started   time.Time
	registry  *prometheus.Registry
	decisions *decisions
	latency   prometheus.Histogram
	history   history
	top       *top
	files     *files
}

// New returns a Recorder with a registry of its own.
func New() *Recorder {
	r := &Recorder{
		started:   time.Now(),
		registry:  prometheus.NewRegistry(),
		decisions: newDecisions(),
		top:       &top{seed: maphash.MakeSeed()},
		files:     newFiles(),
		latency: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "cupo_decision_duration_seconds",
			Help: "Time taken to decide a request, memcached and key lookup included.",
			// 0.2 s is where Envoy gives up by default.
			Buckets: []float64{.00005, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .2, .5},
		}),
	}
	r.registry.MustRegister(r.decisions, r.latency, r.files.reloads, r.files.rejected,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return r
}

// Registry holds the metrics. Others may register their own with it.
func (r *Recorder) Registry() *prometheus.Registry { return r.registry }

// Started is when the Recorder was made.
func (r *Recorder) Started() time.Time { return r.started }

// RecordAlso records that a further shadow limit would have refused a request that has been recorded.
func (r *Recorder) RecordAlso(d extauthz.Summary) {
	r.decisions.tallyFor(&d)[d.Outcome].alsoShadow.Add(1)
}

// Record records one request. It allocates only the first time that it sees a
// policy and limit, and takes no lock that all requests share.
func (r *Recorder) Record(d extauthz.Summary, took time.Duration) {
	age := time.Since(r.started)
	r.history.advance(age, r.decisions)
	r.decisions.add(&d)
	r.latency.Observe(took.Seconds())
	if d.Key != "" {
		r.top.add(age, &d)
	}
}
