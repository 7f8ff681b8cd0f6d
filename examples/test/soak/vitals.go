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

const residentMetric, aloneMetric = "process_resident_memory_bytes", "cupo_local_decisions_total"

// vitals are one replica's readings, oldest first.
type vitals struct {
	megabytes, goroutines []float64
	spells                []spell

	readAt time.Time
	alone  float64 // decisions without memcached, by then
}

// A spell is a time between two readings in which a replica decided without memcached.
type spell struct {
	from, until time.Time
	decisions   int
}

// read leaves v alone while the replica is away.
func (v *vitals) read(r *stack.Replica) {
	began := time.Now()
	resident, err1 := r.Metric(residentMetric)
	goroutines, err2 := r.Metric("go_goroutines")
	alone, err3 := r.Metric(aloneMetric)
	if errors.Join(err1, err2, err3) != nil {
		return
	}
	v.megabytes, v.goroutines = append(v.megabytes, resident/1e6), append(v.goroutines, goroutines)
	if alone > v.alone {
		v.spells = append(v.spells, spell{cmp.Or(v.readAt, began), time.Now(), int(alone - v.alone)})
	}
	v.readAt, v.alone = began, alone
}

// watch takes readings until end.
func watch(ctx context.Context, all []*stack.Replica, end time.Time, health []vitals) error {
	for time.Now().Before(end) {
		for i, r := range all {
			health[i].read(r)
		}
		if err := pause(ctx, min(time.Second, time.Until(end))); err != nil {
			return err
		}
	}
	return nil
}

func printVitals(health []vitals) {
	t := newTable("At the start, half way, at the end, and at most. Replica 1 is never restarted.", "replica\tresident MB\tgoroutines")
	defer t.Flush()
	for i, v := range health {
		t.row("%d\t%s\t%s", i+1, course(v.megabytes), course(v.goroutines))
	}
}

func course(readings []float64) string {
	if len(readings) == 0 {
		return "no reading"
	}
	return fmt.Sprintf("%.0f, %.0f, %.0f, %.0f", readings[0], readings[len(readings)/2], readings[len(readings)-1], slices.Max(readings))
}
