// Package quota is the rule by which the benchmarks and the soak test check a
// limiter's verdicts, given totals for one key under one limit.
package quota

// A Tally is what became of one key's requests.
type Tally struct {
	Admitted int
	Refused  int // with a 429
	// Lost requests ended in an error or a 503, and may or may not have been charged.
	Lost int
}

// Excess is how many more requests were admitted than allowed. It is 0 for a correct limiter.
func (t Tally) Excess(allowed int) int { return max(0, t.Admitted-allowed) }

// RefusedEarly reports whether a request was refused although the limit was not
// used up, even if every lost request was charged.
func (t Tally) RefusedEarly(limit int) bool { return t.Refused > 0 && t.Admitted+t.Lost < limit }
