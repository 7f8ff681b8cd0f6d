// Package metrics keeps what one replica knows about its own traffic: the
// Prometheus metrics, the busiest keys, and the last few minutes for a chart.
// Its memory is fixed, whatever clients send.
package metrics

import (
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
	o := &Recorder{
		started:   time.Now(),
		registry:  prometheus.NewRegistry(),
		decisions: newDecisions(),
		top:       newTop(),
		files:     new(files),
		latency: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "cupo_decision_duration_seconds",
			Help: "Time taken to decide a request, memcached and key lookup included.",
			// 0.2 s is where Envoy gives up by default.
			Buckets: []float64{.00005, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .2, .5},
		}),
	}
	o.registry.MustRegister(o.decisions, o.latency, o.files,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return o
}

// Registry holds the metrics. Others may register their own with it.
func (o *Recorder) Registry() *prometheus.Registry { return o.registry }

// Started is when the Recorder was made.
func (o *Recorder) Started() time.Time { return o.started }

// Record records one request. It allocates only the first time that it sees a
// policy and limit, and takes no lock that all requests share.
func (o *Recorder) Record(d extauthz.Summary, took time.Duration) {
	age := time.Since(o.started)
	o.history.advance(age, o.decisions)
	o.decisions.add(&d)
	o.latency.Observe(took.Seconds())
	if d.Key != "" {
		o.top.add(age, &d)
	}
}
