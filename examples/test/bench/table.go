package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

// How each metric is shown.
var formats = map[metric]struct {
	title    string
	decimals int
}{
	perSecond:    {"a second", 0},
	p50:          {"p50 µs", 0},
	p99:          {"p99 µs", 0},
	cpu:          {"CPU µs", 1},
	storeCPU:     {"store's µs", 1},
	driverCPU:    {"driver's µs", 1},
	addedCPU:     {"CPU added µs", 1},
	addedLatency: {"p50 added µs", 0},
	addedMemory:  {"MB added", 0},
	resident:     {"resident MB", 0},
	peak:         {"peak MB", 0},
	storeTraffic: {"store's bytes", 0},
	storeHeld:    {"stored a key", 0},
	lost:         {"lost", 0},
	instructions: {"Envoy instructions", 0},
	cost:         {"CPU ÷ " + referenceCase, 2},
	speed:        {"rate ÷ " + referenceCase, 2},
	elapsed:      {"ms", 0},
}

func (m metric) format(value float64) string {
	return message.NewPrinter(language.English).Sprint(number.Decimal(value, number.Scale(formats[m].decimals)))
}

func (r *results) print(out io.Writer) {
	fmt.Fprintf(out, "\n%s; medians over rounds of %g s; %d keys\n", r.Machine, r.Seconds, r.Keys)
	among := func(cases ...workload) []*row {
		return r.where(func(row *row) bool { return hasCase(row.Case, cases) })
	}
	printRows(out, "Decisions over gRPC; CPU is of limiter and store", append(among(coreCases...), among(latencyCase)...),
		perSecond, p50, p99, cpu, storeCPU, driverCPU, resident, peak, lost)
	if r.PacedRate > 0 {
		fmt.Fprintf(out, "latency is an open loop at %.0f a second\n", r.PacedRate)
	}
	printRows(out, "Requests through Envoy; CPU is of Envoy, limiter and store", among(slices.Concat([]workload{envoyCase}, fewConnectionCases, floodCases)...),
		perSecond, p50, addedLatency, p99, cpu, addedCPU, storeCPU, driverCPU, addedMemory, lost)
	printRows(out, "One request through Envoy, under callgrind", among(instructionsCase), instructions)
	printRows(out, "Features", among(wideCases...), perSecond, speed, cpu, cost, storeCPU, storeTraffic, storeHeld, p50, p99, resident, peak, lost)
	printRows(out, "Features, in the module; CPU and memory include Envoy's", among(moduleCases...), perSecond, speed, cpu, cost, storeCPU, p50, p99, resident, peak, lost)
	printRows(out, "Commands and reloads", among(fileCases...), elapsed)

	if len(r.Ratios) > 0 {
		fmt.Fprint(out, "\ncupo ÷ the peer's best set-up\n")
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		for _, ratio := range r.Ratios {
			bound, verdict := "at most", "MISSED"
			if ratio.Metric == perSecond {
				bound = "at least"
			}
			if ratio.Met {
				verdict = "met"
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%.3fx\t%s %.3gx\t%s\t%s\n", ratio.Role, ratio.Case, formats[ratio.Metric].title, ratio.Value, bound, ratio.Target, verdict, ratio.Peer)
		}
		_ = table.Flush()
	}
	printBaselineRatios(out, r.BaselineRatios)
	for _, row := range r.Rows {
		for _, fault := range row.Faults {
			fmt.Fprintf(out, "\nFAULT in %s, %s: %s\n", row.Case, row.Candidate, fault)
		}
	}
}

func printBaselineRatios(out io.Writer, cases []baselineRatio) {
	if len(cases) == 0 {
		return
	}
	fmt.Fprint(out, "\ncupo ÷ the baseline; more is better in the first column, and less in the others\n")
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, m := range baselineMetrics {
		fmt.Fprint(table, "\t", formats[m].title)
	}
	fmt.Fprint(table, "\t\n")
	for _, c := range cases {
		fmt.Fprint(table, c.Case)
		for _, m := range baselineMetrics {
			if value, ok := c.Ratios[m]; ok {
				fmt.Fprintf(table, "\t%.3fx", value)
			} else {
				fmt.Fprint(table, "\t-")
			}
		}
		fmt.Fprint(table, "\t\n")
	}
	_ = table.Flush()
}

// printRows ends each row with the lowest and highest round of the first
// metric, which shows how far the median can be trusted.
func printRows(out io.Writer, title string, rows []*row, metrics ...metric) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(out, "\n%s\n", title)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	cells := []string{"", ""}
	for _, m := range metrics {
		cells = append(cells, formats[m].title)
	}
	fmt.Fprintf(table, "%s\trounds\trange\t\n", strings.Join(cells, "\t"))
	for _, row := range rows {
		cells = []string{row.Case, row.Candidate}
		for _, m := range metrics {
			if value, ok := row.Median[m]; ok {
				cells = append(cells, m.format(value))
			} else {
				cells = append(cells, "-")
			}
		}
		span := "FAULT"
		if len(row.Faults) == 0 {
			var values []float64
			for _, round := range row.Rounds {
				values = append(values, round[metrics[0]])
			}
			span = metrics[0].format(slices.Min(values)) + "–" + metrics[0].format(slices.Max(values))
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t\n", strings.Join(cells, "\t"), len(row.Rounds), span)
	}
	_ = table.Flush()
}
