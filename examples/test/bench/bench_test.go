//go:build !short

package main

import (
	"encoding/json"
	"fmt"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// quickSettings check that the harness works. Their figures mean nothing.
func quickSettings(t *testing.T) settings {
	t.Setenv("CUPO_MEMCACHED_TIMEOUT", "30s") // a busy machine is no outage
	return settings{Rounds: 1, Duration: 40 * time.Millisecond, Keys: 100, Rate: 500, Timeout: time.Minute, Out: t.TempDir()}
}

func TestARunWritesATableJSONAndAChart(t *testing.T) {
	s := quickSettings(t)
	s.Suites = []string{"core", "e2e"}
	var out strings.Builder
	if err := run(t.Context(), s, &out, io.Discard); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	open := func(pattern string) io.Reader {
		names, _ := filepath.Glob(filepath.Join(s.Out, pattern))
		file, err := os.Open(strings.Join(names, ""))
		if err != nil {
			t.Fatal(pattern, err)
		}
		t.Cleanup(func() { file.Close() })
		return file
	}
	var saved results
	testkit.Must(t, json.NewDecoder(open("*.json")).Decode(&saved))
	if want := 5*2 + 4 + 2*3 + 3 + 2; len(saved.Rows) != want {
		t.Errorf("got %d rows, want %d", len(saved.Rows), want)
	}
	for _, row := range saved.Rows {
		if rate := row.Median[perSecond]; rate <= 0 || !strings.Contains(out.String(), perSecond.format(rate)) {
			t.Errorf("%s, %s: the table lacks %v:\n%s", row.Case, row.Candidate, rate, &out)
		}
	}
	// A decision sends its item and reads it back, and five keys share one.
	if spread := saved.row("spread", "cupo").Median; spread[storeHeld] < 10 || spread[storeTraffic] < spread[storeHeld] {
		t.Errorf("memcached holds %v bytes a key, and moves %v a decision", spread[storeHeld], spread[storeTraffic])
	}
	if _, err := png.Decode(open("*.png")); err != nil {
		t.Error(err)
	}
}

func TestTheBaselineIsTheBinaryThatWasNamed(t *testing.T) {
	built, err := stack.Build()
	testkit.Must(t, err)
	s := quickSettings(t)
	s.Cases, s.Candidates = []string{"hot"}, []string{"cupo", "baseline"}
	// This binary is cupo, but for noting each time that it is started.
	s.Baseline = filepath.Join(t.TempDir(), "cupo")
	testkit.WriteFile(t, s.Baseline, fmt.Sprintf("#!/bin/sh\necho started >> \"$0.log\"\nexec %q \"$@\"\n", built))
	testkit.Must(t, os.Chmod(s.Baseline, 0o700))

	var out strings.Builder
	testkit.Must(t, run(t.Context(), s, &out, io.Discard))
	testkit.WantText(t, out.String(), "cupo ÷ the baseline")
	if got := testkit.ReadFile(t, s.Baseline+".log"); got != "started\n" {
		t.Errorf("its log is %q, want one start: for its own turn, and not for cupo's", got)
	}
}

func TestACandidateWithWrongVerdictsFails(t *testing.T) {
	b := &bench{settings: quickSettings(t), dir: t.TempDir()}
	floor := filepath.Join(b.dir, "floor")
	testkit.Must(t, build(t.Context(), floor))
	admitsAll := floorFrom(floor)
	admitsAll.role = roleCupo
	withKeyLimit := func(limit int) candidate {
		c := cupo
		c.start = func(e *environment, w workload) error {
			w.limits.key = limit
			return startCupo(e, w)
		}
		return c
	}
	spread, runaway := coreCases[0], coreCases[2]
	for _, c := range []struct {
		candidate candidate
		workload  workload
		want      string
	}{
		{admitsAll, spread, "counted 0 of the 6 requests"},
		{admitsAll, runaway, "admitted 401 of a runaway"},
		{withKeyLimit(301), runaway, "admitted 301 of a runaway"},
		{withKeyLimit(299), runaway, "admitted 299 of a runaway"},
		{withKeyLimit(4), spread, "100 wrong verdicts"},
	} {
		turn, err := b.beginTurn(t.Context(), c.candidate, newTraffic(c.workload.resolved(b.Keys)))
		testkit.Must(t, err)
		if _, err := turn.direct(t.Context(), driver.Load{Count: 400, Duration: time.Minute}); err != nil {
			t.Error(err)
		}
		if got := fmt.Sprint(turn.verify(t.Context())); !strings.Contains(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
		turn.env.close()
	}

	// And a timed turn is verified.
	if figures, err := b.timeTurn(t.Context(), admitsAll, newTraffic(spread.resolved(b.Keys)), 0); err == nil {
		t.Errorf("admitting everything earned %v", figures)
	}
}

func TestEveryWideCaseOfTheModuleGivesTheVerdictsThatItExpects(t *testing.T) {
	b := &bench{settings: quickSettings(t), dir: t.TempDir()}
	for _, w := range moduleCases {
		w.keys, w.replicas = min(w.keys, b.Keys), min(w.replicas, 2)
		if _, err := b.runTurn(t.Context(), plannedTurn{workload: w.resolved(b.Keys), candidate: module}); err != nil {
			t.Errorf("%s: %v", w.name, err)
		}
	}
}

func TestEveryWideCaseGivesTheVerdictsThatItExpects(t *testing.T) {
	b := &bench{settings: quickSettings(t), dir: t.TempDir()}
	for _, w := range append(slices.Clip(wideCases), fileCases[1]) {
		t.Run(w.name, func(t *testing.T) {
			w.keys, w.replicas = min(w.keys, b.Keys), min(w.replicas, 2)
			if _, err := b.runTurn(t.Context(), plannedTurn{workload: w.resolved(b.Keys), candidate: cupo}); err != nil {
				t.Error(err)
			}
		})
	}
	for _, row := range b.results.Rows {
		if len(row.Faults) > 0 {
			t.Errorf("%s: %s", row.Candidate, row.Faults)
		}
	}
}
