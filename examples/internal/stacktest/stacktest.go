// Package stacktest is the fixture of the tests that run on a stack: it starts
// one for a test, and turns the stack's errors into failures of that test.
package stacktest

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// Start starts a stack, under WithDefaults, that lasts as long as the test. It
// fails the test if a replica crashed or met a data race.
func Start(t testing.TB, o stack.Options) *stack.Stack {
	t.Helper()
	s, err := stack.Start(WithDefaults(o))
	testkit.Must(t, err)
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	ShowLogsOnFailure(t, s)
	return s
}

// WithDefaults fills in what suits a test, where o does not say otherwise: one
// Envoy worker, and long timeouts. On a busy machine a server can go without a
// core for longer than the shipped timeouts, which would look like an outage.
func WithDefaults(o stack.Options) stack.Options {
	o.Env = append([]string{"CUPO_MEMCACHED_TIMEOUT=10s"}, o.Env...)
	o.Envoy.Workers = cmp.Or(o.Envoy.Workers, 1)
	o.Envoy.Timeout = cmp.Or(o.Envoy.Timeout, 30*time.Second)
	if !o.Module {
		o.Envoy.Edits = append([]envoytest.Edit{envoytest.Set(envoytest.Clusters+"/cupo/health_checks/0/timeout", "10s")}, o.Envoy.Edits...)
	}
	return o
}

// ShowLogsOnFailure prints each replica's log at the end of the test, if it failed.
func ShowLogsOnFailure(t testing.TB, s *stack.Stack) {
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		for i, replica := range s.Replicas {
			t.Logf("replica %d:\n%s", i, replica.Log())
		}
	})
}

// Cupo runs a cupo command that must succeed, and returns its stdout.
func Cupo(t testing.TB, s *stack.Stack, stdin string, args ...string) string {
	t.Helper()
	stdout, err := s.Cupo(t.Context(), stdin, args...)
	testkit.Must(t, err)
	return stdout
}

// A MetricSource is a *stack.Replica, or a *stack.Stack for the sum over its replicas.
type MetricSource interface {
	Metric(name string, labels ...string) (float64, error)
}

// Metric returns the sum of a metric's series that have all these labels.
func Metric(t testing.TB, source MetricSource, name string, labels ...string) float64 {
	t.Helper()
	value, err := source.Metric(name, labels...)
	testkit.Must(t, err)
	return value
}

// AwaitMetric waits until Metric returns want.
func AwaitMetric(t testing.TB, source MetricSource, name string, want float64, labels ...string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(name, labels, " to be ", want), func() bool { return Metric(t, source, name, labels...) == want })
}

// AwaitLog waits until a replica's log contains text.
func AwaitLog(t testing.TB, replica *stack.Replica, text string) {
	t.Helper()
	testkit.Eventually(t, "the log to say "+text, func() bool { return strings.Contains(replica.Log(), text) })
}
