// Package simulation_test runs real Limiters on a virtual clock, over a network and nodes
// that fail, and checks their answers against docs/guarantees.md. TestSeeds mixes faults at
// random. The tests in promises_test.go each follow one fault, whose bound is tighter.
//
// Everything follows from a seed. To replay one and read its trace:
//
//	go test ./counters/internal/simulation -run TestSeeds -seed 17 -v
package simulation_test

import (
	"flag"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "run only this seed, and print its trace")
	seedCount = flag.Uint64("seeds", 400, "how many seeds TestSeeds runs")
)

func TestSeeds(t *testing.T) {
	if *onlySeed != 0 {
		w := simulate(t, *onlySeed)
		t.Log(strings.Join(w.trace, "\n"))
		wantGuaranteesKept(t, w)
		return
	}
	seeds := *seedCount
	if testing.Short() {
		seeds = 40
	}
	reached := map[string]uint64{}
	for seed := uint64(1); seed <= seeds && !t.Failed(); seed++ {
		w := simulate(t, seed)
		wantGuaranteesKept(t, w)
		for _, r := range w.started {
			stats := r.limiter.Stats()
			reached["a conflict"] += stats.Conflicts
			reached["an append"] += stats.Appends
			reached["a local decision"] += stats.LocalDecisions
			reached["a refill"] += stats.Refills
			reached["a write from the future"] += stats.ClockSkews
		}
	}
	for what, times := range reached {
		if times == 0 && !t.Failed() {
			t.Errorf("no seed led to %s", what)
		}
	}
}

func FuzzSeeds(f *testing.F) {
	f.Add(uint64(1))
	f.Fuzz(func(t *testing.T, seed uint64) { wantGuaranteesKept(t, simulate(t, seed)) })
}

func TestTheSameSeedGivesTheSameTrace(t *testing.T) {
	seeds := uint64(40)
	if testing.Short() {
		seeds = 8
	}
	for seed := uint64(1); seed <= seeds; seed++ {
		first, second := simulate(t, seed), simulate(t, seed)
		if diff := cmp.Diff(first.trace, second.trace); diff != "" || len(first.trace) < requestsPerRun {
			t.Fatalf("seed %d, with %d lines:\n%s", seed, len(first.trace), diff)
		}
	}
}

func wantGuaranteesKept(t *testing.T, w *world) {
	t.Helper()
	if err := w.check(); err != nil {
		t.Errorf("seed %d broke a guarantee: %v\nin %+v", w.seed, err, w.scenario)
	}
}
