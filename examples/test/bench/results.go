package main

import (
	"slices"
	"time"
)

// A metric is one figure of a turn. Its value is its name in the JSON.
type metric string

const (
	perSecond    metric = "per_second"
	p50          metric = "p50_us"
	p99          metric = "p99_us"
	cpu          metric = "cpu_us"        // a decision: limiter, store and any Envoy
	storeCPU     metric = "store_cpu_us"  // the store's part of that
	driverCPU    metric = "driver_cpu_us" // not part of cpu: the driver, and any upstream, backend or proxy
	addedCPU     metric = "added_cpu_us"  // over Envoy with no filter
	addedLatency metric = "added_p50_us"  // likewise
	addedMemory  metric = "added_mb"      // likewise
	resident     metric = "resident_mb"   // of the limiter and any Envoy, at the end of the turn
	peak         metric = "peak_mb"
	storeTraffic metric = "store_bytes" // a decision, both ways
	storeHeld    metric = "stored_bytes_a_key"
	lost         metric = "lost" // requests that got no verdict
	instructions metric = "envoy_instructions"
	cost         metric = "relative_cpu" // over referenceCase's
	speed        metric = "relative_per_second"
	elapsed      metric = "elapsed_ms"
)

// A sample is the figures of one turn.
type sample map[metric]float64

// A row is one candidate's record in one case. In the cases that time files,
// each command is a candidate.
type row struct {
	Case      string   `json:"case"`
	Candidate string   `json:"contestant"`
	Role      role     `json:"role,omitempty"`
	Median    sample   `json:"median"` // empty if any turn had a fault
	Rounds    []sample `json:"rounds"`
	Faults    []string `json:"faults,omitempty"`
}

// results are all that a run found.
type results struct {
	Started   time.Time `json:"started"`
	Command   []string  `json:"command"`
	Machine   string    `json:"machine"`
	Seconds   float64   `json:"seconds_a_turn"`
	Keys      int       `json:"keys"`
	PacedRate float64   `json:"latency_rate,omitempty"`
	Rows      []*row    `json:"rows"`
	Ratios    []ratio   `json:"ratios"`

	BaselineRatios []baselineRatio `json:"baseline_ratios,omitempty"`
}

func (r *results) record(name, candidate string, role role, s sample, fault error) {
	found := r.row(name, candidate)
	if found == nil {
		found = &row{Case: name, Candidate: candidate, Role: role}
		r.Rows = append(r.Rows, found)
	}
	if fault != nil {
		found.Faults = append(found.Faults, fault.Error())
	} else {
		found.Rounds = append(found.Rounds, s)
	}
	found.Median = sample{}
	if len(found.Faults) > 0 {
		return
	}
	for m := range s {
		var values []float64
		for _, round := range found.Rounds {
			values = append(values, round[m])
		}
		found.Median[m] = median(values)
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (r *results) row(name, candidate string) *row {
	for _, row := range r.Rows {
		if row.Case == name && row.Candidate == candidate {
			return row
		}
	}
	return nil
}

func (r *results) where(keep func(*row) bool) []*row {
	return slices.DeleteFunc(slices.Clone(r.Rows), func(row *row) bool { return !keep(row) })
}

// best is the row of a role with the best median in a case, or nil. It is nil
// too if any such row has none, as that one might have been the best.
func (r *results) best(name string, role role, m metric) (best *row) {
	for _, row := range r.where(func(row *row) bool { return row.Case == name && row.Role == role }) {
		value, ok := row.Median[m]
		if !ok {
			return nil
		}
		if best == nil || m.better(value, best.Median[m]) {
			best = row
		}
	}
	return best
}

func (m metric) better(a, b float64) bool {
	if m == perSecond {
		return a > b
	}
	return a < b
}

// A ratio is cupo's median over the peer's best, and what the project aims for.
type ratio struct {
	Role   role    `json:"role"` // cupo or its module
	Case   string  `json:"case"`
	Metric metric  `json:"metric"`
	Target float64 `json:"target"`
	Value  float64 `json:"value"`
	Peer   string  `json:"peer"`
	Met    bool    `json:"met"`
}

var targets = []ratio{
	{Role: roleCupo, Case: "spread", Metric: perSecond, Target: 3},
	{Role: roleCupo, Case: "hot", Metric: perSecond, Target: 4},
	{Role: roleCupo, Case: "runaway", Metric: perSecond, Target: 3},
	{Role: roleCupo, Case: "spread", Metric: cpu, Target: 1.0 / 3},
	{Role: roleCupo, Case: "hot", Metric: cpu, Target: 1.0 / 3},
	{Role: roleCupo, Case: "runaway", Metric: cpu, Target: 1.0 / 3},
	{Role: roleCupo, Case: "serial", Metric: p50, Target: 0.7},
	{Role: roleCupo, Case: "latency", Metric: p99, Target: 0.5},
	{Role: roleCupo, Case: envoyCase.name, Metric: perSecond, Target: 1.15},
	{Role: roleCupo, Case: envoyCase.name, Metric: addedCPU, Target: 0.75},
	{Role: roleCupo, Case: instructionsCase.name, Metric: instructions, Target: 1.15},
	{Role: roleModule, Case: envoyCase.name, Metric: perSecond, Target: 2},
	{Role: roleModule, Case: "e2e-16", Metric: perSecond, Target: 2},
	{Role: roleModule, Case: envoyCase.name, Metric: addedCPU, Target: 1.0 / 3},
	{Role: roleModule, Case: "e2e-serial", Metric: addedLatency, Target: 0.4},
}

// additions gives, for each figure that is counted from Envoy with no filter, the figure that it comes from.
var additions = map[metric]metric{addedCPU: cpu, addedLatency: p50, addedMemory: resident}

// compare works out the figures that set one row against another.
func (r *results) compare() {
	for _, row := range r.where(func(row *row) bool { return len(row.Median) > 0 }) {
		if bare := r.best(row.Case, roleNoFilter, cpu); bare != nil && row != bare {
			for added, whole := range additions {
				row.Median[added] = row.Median[whole] - bare.Median[whole]
			}
		}
		if base := r.best(referenceOf(row.Case), row.Role, cpu); base != nil {
			row.Median[cost] = row.Median[cpu] / base.Median[cpu]
			row.Median[speed] = row.Median[perSecond] / base.Median[perSecond]
		}
	}
	for _, t := range targets {
		ours, theirs := r.best(t.Case, t.Role, t.Metric), r.best(t.Case, rolePeer, t.Metric)
		if ours == nil || theirs == nil || theirs.Median[t.Metric] <= 0 {
			continue
		}
		t.Value, t.Peer = ours.Median[t.Metric]/theirs.Median[t.Metric], theirs.Candidate
		t.Met = !t.Metric.better(t.Target, t.Value)
		r.Ratios = append(r.Ratios, t)
	}
	r.compareWithBaseline()
}

// A baselineRatio is cupo's medians over the baseline's, in one case.
type baselineRatio struct {
	Case   string `json:"case"`
	Ratios sample `json:"ratios"`
}

var baselineMetrics = []metric{perSecond, cpu, p50, p99, peak, instructions}

// compareWithBaseline leaves out a case in which either had a fault.
func (r *results) compareWithBaseline() {
	for _, theirs := range r.where(func(row *row) bool { return row.Role == roleBaseline }) {
		ratios := sample{}
		for _, m := range baselineMetrics {
			if ours := r.best(theirs.Case, roleCupo, m); ours != nil && theirs.Median[m] > 0 {
				ratios[m] = ours.Median[m] / theirs.Median[m]
			}
		}
		if len(ratios) > 0 {
			r.BaselineRatios = append(r.BaselineRatios, baselineRatio{theirs.Case, ratios})
		}
	}
}

func hasCase(name string, cases []workload) bool {
	return slices.ContainsFunc(cases, func(w workload) bool { return w.name == name })
}
