package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

const residentMetric, localDecisionsMetric = "process_resident_memory_bytes", "cupo_local_decisions_total"

// replicaStats are one replica's readings, oldest first.
type replicaStats struct {
	megabytes, goroutines []float64
	localPeriods          []localPeriod

	readAt         time.Time
	localDecisions float64 // decisions without memcached, by then
}

// A localPeriod is a time between two readings in which a replica decided without memcached.
type localPeriod struct {
	from, until time.Time
	decisions   int
}

// read adds a reading, unless the replica does not answer.
func (v *replicaStats) read(r *stack.Replica) {
	began := time.Now()
	resident, err1 := r.Metric(residentMetric)
	goroutines, err2 := r.Metric("go_goroutines")
	localDecisions, err3 := r.Metric(localDecisionsMetric)
	if errors.Join(err1, err2, err3) != nil {
		return
	}
	v.megabytes, v.goroutines = append(v.megabytes, resident/1e6), append(v.goroutines, goroutines)
	if localDecisions > v.localDecisions {
		v.localPeriods = append(v.localPeriods, localPeriod{cmp.Or(v.readAt, began), time.Now(), int(localDecisions - v.localDecisions)})
	}
	v.readAt, v.localDecisions = began, localDecisions
}

// watch takes readings until end.
func watch(ctx context.Context, all []*stack.Replica, end time.Time, stats []replicaStats) error {
	for time.Now().Before(end) {
		for i, r := range all {
			stats[i].read(r)
		}
		if err := pause(ctx, min(time.Second, time.Until(end))); err != nil {
			return err
		}
	}
	return nil
}

func printReplicaStats(stats []replicaStats) {
	t := newTable("At the start, half way, at the end, and at most. Replica 1 is never restarted.", "replica\tresident MB\tgoroutines")
	defer t.Flush()
	for i, v := range stats {
		t.row("%d\t%s\t%s", i+1, summarize(v.megabytes), summarize(v.goroutines))
	}
}

func summarize(readings []float64) string {
	if len(readings) == 0 {
		return "no reading"
	}
	return fmt.Sprintf("%.0f, %.0f, %.0f, %.0f", readings[0], readings[len(readings)/2], readings[len(readings)-1], slices.Max(readings))
}
