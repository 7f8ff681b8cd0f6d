package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// A suite is cases that are run together, round after round.
type suite struct {
	name   string
	rounds int
	cases  []workload
	roles  []role
}

var suites = []suite{
	{"core", 5, coreCases, []role{roleCupo, roleBaseline, rolePeer, roleFloor}},
	// After core, whose spread gives it its rate.
	{"core", 5, []workload{latencyCase}, []role{roleCupo, roleBaseline, rolePeer, roleFloor}},
	{"e2e", 15, []workload{envoyCase}, []role{roleCupo, roleModule, roleBaseline, rolePeer, roleFloor, roleNoFilter}},
	{"e2e", 15, fewConnectionCases, []role{roleCupo, roleModule, roleBaseline, rolePeer, roleNoFilter}},
	{"e2e", 5, floodCases[:1], []role{roleCupo, roleModule, roleBaseline, rolePeer, roleLocal}},
	{"e2e", 5, floodCases[1:], []role{roleCupo, roleModule, roleBaseline}}, // the others check no keys
	{"instructions", 1, []workload{instructionsCase}, []role{roleCupo, roleBaseline, rolePeer, roleFloor, roleNoFilter}},
	{"wide", 3, wideCases, []role{roleCupo, roleBaseline}},
	{"wide", 3, fileCases, []role{roleCupo}},
	{"wide-module", 3, moduleCases, []role{roleModule}},
}

// A bench is one run.
type bench struct {
	settings
	dir        string // for files that end with the run
	progress   io.Writer
	candidates []candidate
	suites     []suite
	results    results
}

// prepare chooses what to run, and builds it.
func (b *bench) prepare(ctx context.Context) error {
	floor := filepath.Join(b.dir, "floor")
	all := []candidate{cupo, module}
	if b.Baseline != "" {
		binary, err := exec.LookPath(b.Baseline)
		if err != nil {
			return fmt.Errorf("--baseline: %w", err)
		}
		all = append(all, baselineFrom(binary))
	}
	if b.Ratelimit != "" {
		binary, err := exec.LookPath(b.Ratelimit)
		if err != nil {
			return fmt.Errorf("--ratelimit: %w", err)
		}
		all = append(all, peers(binary)...)
	}
	all = append(all, floorFrom(floor), localRatelimit, noFilter)
	if err := b.chooseCandidates(all); err != nil {
		return err
	}
	if err := b.chooseCases(); err != nil {
		return err
	}
	fmt.Fprintln(b.progress, "building cupo and the floor")
	if slices.ContainsFunc(b.schedule(), func(t plannedTurn) bool { return t.candidate.role == roleModule }) {
		if _, err := stack.BuildModule(); err != nil {
			return err
		}
	}
	return build(ctx, floor)
}

func (b *bench) chooseCandidates(all []candidate) error {
	var names []string
	for _, c := range all {
		names = append(names, c.name)
		if slices.Contains(b.Candidates, c.name) {
			c.only = nil
		} else if len(b.Candidates) > 0 {
			continue
		}
		b.candidates = append(b.candidates, c)
	}
	if err := checkKnown("contestant", b.Candidates, names); err != nil {
		return fmt.Errorf("%w (--ratelimit enters the peer's, and --baseline the baseline)", err)
	}
	return nil
}

func (b *bench) chooseCases() error {
	wanted := slices.Clone(b.Cases)
	if b.Instructions {
		wanted = append(wanted, instructionsCase.name)
	}
	// A case brings in the one that it is measured against.
	if slices.Contains(wanted, latencyCase.name) && b.Rate == 0 && b.hasPeer() {
		wanted = append(wanted, "spread")
	}
	for _, name := range b.Cases {
		if reference := referenceOf(name); reference != "" {
			wanted = append(wanted, reference)
		}
	}

	var names []string
	for _, s := range suites {
		whole := len(b.Cases) == 0 && slices.Contains(b.Suites, s.name)
		chosen := suite{name: s.name, rounds: s.rounds, roles: s.roles}
		if s.rounds > 1 { // a count needs no second round
			chosen.rounds = cmp.Or(b.Rounds, s.rounds)
		}
		for _, w := range s.cases {
			names = append(names, w.name)
			if whole || slices.Contains(wanted, w.name) {
				chosen.cases = append(chosen.cases, w.resolved(b.Keys))
			}
		}
		b.suites = append(b.suites, chosen)
	}
	if err := checkKnown("case", wanted, names); err != nil {
		return err
	}
	if len(b.schedule()) == 0 {
		return fmt.Errorf("none of %s runs in the cases chosen", strings.Join(b.Candidates, ", "))
	}
	return nil
}

func checkKnown(kind string, names, known []string) error {
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no %s %q; choose from %s", kind, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func (b *bench) hasPeer() bool {
	return slices.ContainsFunc(b.candidates, func(c candidate) bool { return c.role == rolePeer })
}

// A plannedTurn says who is timed on what, and in which round.
type plannedTurn struct {
	round     int
	workload  workload
	candidate candidate
}

// schedule has candidates take turns within each round, and another go first in
// the next, so that a machine whose speed drifts favours none of them.
func (b *bench) schedule() (turns []plannedTurn) {
	for _, s := range b.suites {
		for round := range s.rounds {
			for _, w := range s.cases {
				entered := slices.DeleteFunc(slices.Clone(b.candidates), func(c candidate) bool {
					return !slices.Contains(s.roles, c.role) || c.only != nil && !c.only(w)
				})
				for i := range entered {
					turns = append(turns, plannedTurn{round + 1, w, entered[(i+round)%len(entered)]})
				}
			}
		}
	}
	return turns
}

// runAll carries on past a fault, which spoils only its own row.
func (b *bench) runAll(ctx context.Context) {
	turns := b.schedule()
	for i, s := range turns {
		fmt.Fprintf(b.progress, "[%d/%d, %v] round %d, %s, %s: ", i+1, len(turns),
			time.Since(b.results.Started).Round(time.Second), s.round, s.workload.name, s.candidate.name)
		figures, err := b.runTurn(ctx, s)
		if ctx.Err() != nil {
			fmt.Fprintln(b.progress, "interrupted")
			return
		}
		if err != nil || figures != nil {
			b.results.record(s.workload.name, s.candidate.name, s.candidate.role, figures, err)
		}
		fmt.Fprintln(b.progress, summary(figures, err))
	}
}

func (b *bench) runTurn(ctx context.Context, s plannedTurn) (sample, error) {
	switch w := s.workload; {
	case hasCase(w.name, fileCases):
		return nil, b.timeFiles(ctx, w) // records a row for each command
	case w.name == instructionsCase.name:
		return b.countInstructions(ctx, s.candidate, newTraffic(w))
	case w.paced:
		rate, err := b.pacedRate()
		if err != nil {
			return nil, err
		}
		b.results.PacedRate = rate
		return b.timeTurn(ctx, s.candidate, newTraffic(w), rate)
	default:
		return b.timeTurn(ctx, s.candidate, newTraffic(w), 0)
	}
}

func (b *bench) pacedRate() (float64, error) {
	if b.Rate > 0 || !b.hasPeer() {
		return cmp.Or(b.Rate, 10_000), nil
	}
	top := b.results.best("spread", rolePeer, perSecond)
	if top == nil {
		return 0, fmt.Errorf("the peer's top rate is unknown, as it had a fault in spread; give --rate")
	}
	return top.Median[perSecond] / 2, nil
}

func summary(s sample, fault error) string {
	if fault != nil {
		return "FAULT: " + fault.Error()
	}
	var parts []string
	for _, m := range []metric{perSecond, p99, cpu, instructions} {
		if value, ok := s[m]; ok {
			parts = append(parts, m.format(value)+" "+formats[m].title)
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "done")
}
