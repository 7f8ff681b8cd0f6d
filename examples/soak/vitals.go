package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/stack"
)

const residentMetric = "process_resident_memory_bytes"

// vitals are one replica's readings, oldest first.
type vitals struct{ megabytes, goroutines []float64 }

// watch takes readings until end, skipping a replica while it is away.
func watch(ctx context.Context, all []*stack.Replica, end time.Time, health []vitals) error {
	for time.Now().Before(end) {
		for i, r := range all {
			resident, err1 := r.Metric(residentMetric)
			goroutines, err2 := r.Metric("go_goroutines")
			if v := &health[i]; err1 == nil && err2 == nil {
				v.megabytes, v.goroutines = append(v.megabytes, resident/1e6), append(v.goroutines, goroutines)
			}
		}
		if err := pause(ctx, min(2*time.Second, time.Until(end))); err != nil {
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
