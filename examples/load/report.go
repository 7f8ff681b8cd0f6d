package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// maxLostShare is the share of requests that may go without a verdict, beyond which a run shows too little.
const maxLostShare = 0.1

// A tally is what became of some requests.
type tally struct {
	Sent, Allowed, Admitted, Limited, Unauthorized, Lost int
	WronglyAdmitted, WronglyRefused                      int
	latencies                                            []time.Duration
}

func (t *tally) add(r *request, allowed bool, f violation) {
	count := func(n *int, condition bool) {
		if condition {
			*n++
		}
	}
	t.Sent++
	count(&t.Allowed, allowed)
	count(&t.Admitted, r.admitted())
	count(&t.Limited, r.status == http.StatusTooManyRequests)
	count(&t.Unauthorized, r.status == http.StatusUnauthorized)
	count(&t.Lost, r.lost())
	count(&t.WronglyAdmitted, f == wronglyAdmitted)
	count(&t.WronglyRefused, f == wronglyRefused)
	t.latencies = append(t.latencies, r.answered-r.sent)
}

// Millis is the latency that a share q of the requests did not exceed.
func (t *tally) Millis(q float64) float64 {
	if len(t.latencies) == 0 {
		return 0
	}
	slices.Sort(t.latencies)
	return t.latencies[int(q*float64(len(t.latencies)))].Seconds() * 1000
}

func (t *tally) violations() (found []string) {
	if t.WronglyAdmitted > 0 {
		found = append(found, fmt.Sprintf("under-enforced: %d wrongly admitted", t.WronglyAdmitted))
	}
	if t.WronglyRefused > 0 {
		found = append(found, fmt.Sprintf("over-enforced: %d wrongly refused", t.WronglyRefused))
	}
	return found
}

// Verdict lists the violations among these requests, or is "exact".
func (t *tally) Verdict() string { return cmp.Or(strings.Join(t.violations(), "; "), "exact") }

// A series is a tally in all, and for each step of the run.
type series struct {
	Name, About string
	tally
	steps []tally
}

// A report is the checked results of a run.
type report struct {
	Groups []*series
	All    *series
	Length time.Duration
	step   time.Duration
}

func newReport(groups []*callerGroup, requests []request) *report {
	const mostSteps = 240
	slices.SortFunc(requests, func(a, b request) int { return cmp.Compare(a.sent, b.sent) })
	r := &report{}
	if len(requests) > 0 {
		r.Length = requests[len(requests)-1].sent
	}
	r.step = (r.Length / mostSteps).Truncate(time.Second) + time.Second
	// A stub of a last step joins the one before, where it would read as a fall in traffic.
	steps := max(1, int(r.Length.Round(r.step)/r.step))

	r.All = &series{Name: "all", steps: make([]tally, steps)}
	for _, c := range groups {
		r.Groups = append(r.Groups, &series{Name: c.name, About: c.about, steps: make([]tally, steps)})
	}
	verdicts, violations := allowed(requests), findViolations(requests)
	for i := range requests {
		request := &requests[i]
		for _, s := range []*series{r.All, r.Groups[slices.Index(groups, request.group)]} {
			s.add(request, verdicts[i], violations[i])
			s.steps[min(int(request.sent/r.step), steps-1)].add(request, verdicts[i], violations[i])
		}
	}
	return r
}

// Table is the lines of the table of results, its heading first.
func (r *report) Table() [][]string {
	lines := [][]string{{"", "sent", "allowed", "admitted", "429", "401", "errors", "p50 ms", "p99 ms", "enforcement"}}
	for _, s := range append(slices.Clip(r.Groups), r.All) {
		figures := fmt.Sprintf("%d %d %d %d %d %d %.1f %.1f", s.Sent, s.Allowed, s.Admitted, s.Limited, s.Unauthorized, s.Lost, s.Millis(0.5), s.Millis(0.99))
		lines = append(lines, slices.Concat([]string{s.Name}, strings.Fields(figures), []string{s.Verdict()}))
	}
	return lines
}

// Note explains a table whose allowed and admitted differ with no violation.
func (r *report) Note() string {
	if !slices.ContainsFunc(r.Groups, func(s *series) bool { return s.Allowed != s.Admitted && len(s.violations()) == 0 }) {
		return ""
	}
	return "Allowed takes each request as decided when it was sent. Admitted may differ by errors, and by requests in flight as a window turned."
}

func (r *report) print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, cells := range r.Table() {
		fmt.Fprintln(table, strings.Join(cells, "\t")+"\t")
	}
	_ = table.Flush()
	if note := r.Note(); note != "" {
		fmt.Fprintln(out, note)
	}
}

// Failure is why the run must exit 1, or nil.
func (r *report) Failure() error {
	switch violations := r.All.violations(); {
	case len(violations) > 0:
		return errors.New("a limit was " + strings.Join(violations, "; a limit was "))
	case r.All.Sent == 0:
		return errors.New("no request was sent; raise the rate or the duration")
	case float64(r.All.Lost) > maxLostShare*float64(r.All.Sent):
		return fmt.Errorf("%d of %d requests ended in an error, too many to judge the rest; try a lower rate", r.All.Lost, r.All.Sent)
	}
	return nil
}
