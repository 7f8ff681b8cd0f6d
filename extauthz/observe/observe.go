// Package observe keeps what one replica knows about its own traffic: the
// Prometheus metrics, the busiest keys, and the last few minutes for a chart.
// Its memory is fixed, whatever clients send.
package observe

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// An Observer is told of every decision and reload. It is safe for concurrent
// use, and runs no goroutine.
type Observer struct {
	started   time.Time
	registry  *prometheus.Registry
	decisions *decisions
	latency   prometheus.Histogram
	errors    [causes]prometheus.Counter
	history   history
	top       *top
	files     *files
}

// New returns an Observer with a registry of its own.
func New() *Observer {
	o := &Observer{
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
	errors := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "cupo_errors_total",
		Help: "Requests that could not be decided, by cause.",
	}, []string{"cause"})
	for cause := range causes {
		o.errors[cause] = errors.WithLabelValues(cause.String())
	}
	o.registry.MustRegister(o.decisions, o.latency, errors, o.files,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return o
}

// Registry holds the metrics. Others may register their own with it.
func (o *Observer) Registry() *prometheus.Registry { return o.registry }

// Started is when the Observer was made.
func (o *Observer) Started() time.Time { return o.started }

// Decided records one request. It allocates only the first time that it sees a
// policy and limit, and takes no lock that all requests share.
func (o *Observer) Decided(d Decision) {
	age := time.Since(o.started)
	o.history.advance(age, o.decisions)
	o.decisions.add(&d)
	o.latency.Observe(d.Took.Seconds())
	if d.Outcome == Error {
		o.errors[d.Cause].Inc()
	}
	if d.Key != "" {
		o.top.add(age, &d)
	}
}
