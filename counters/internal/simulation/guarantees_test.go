package simulation_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
)

// The checks below use only what the callers saw, and which faults were caused.

// An answer is a request, with what it was told of one counter.
type answer struct {
	*request
	counters.Result
}

func (r *request) answered() bool { return r.err == nil && !r.unanswered }
func (r *request) passed() bool   { return r.answered() && r.admitted }

// check returns the first guarantee that the run broke.
func (w *world) check() error {
	answers := map[*counter][]answer{} // in the order in which the requests began
	for _, r := range w.requests {
		if err := cmp.Or(w.checkError(r), w.checkResults(r)); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		for i, c := range r.counters {
			answers[c] = append(answers[c], answer{r, r.charges[i].Result})
		}
	}
	for _, c := range slices.Concat(w.byKey[0], w.byKey[1][:1]) {
		all := answers[c]
		if err := cmp.Or(w.checkNothingCountsTwice(all), w.checkBound(all, c.charge.Limit), w.checkNoCountIsLost(all)); err != nil {
			return fmt.Errorf("the counter of %s: %w", c.name, err)
		}
	}
	return nil
}

// checkError allows an error only where a fault accounts for it.
func (w *world) checkError(r *request) error {
	took := r.ended - r.began
	switch {
	case r.err == nil || r.unanswered:
	case errors.Is(r.err, context.DeadlineExceeded) && took > w.Deadline:
	case errors.Is(r.err, counters.ErrUnavailable) && w.Fallback == counters.Fail && r.disconnected:
	case errors.Is(r.err, counters.ErrContended) && (w.losses > 0 || r.disconnected): // a log entry went with its item
	default:
		return fmt.Errorf("failed without cause after %s: %w", took, r.err)
	}
	return nil
}

// checkResults holds an answer to its own figures, and its wait to one window.
func (w *world) checkResults(r *request) error {
	if !r.answered() {
		return nil
	}
	refused := false
	for _, c := range r.charges {
		refused = refused || c.Result.Refused
		if c.Result.Refused && c.Result.Used+c.Cost <= c.Limit || r.admitted && c.Cost > 0 && c.Result.Used > c.Limit && !r.disconnected {
			return fmt.Errorf("admitted %t with %+v, under a limit of %d", r.admitted, c.Result, c.Limit)
		}
		if c.Result.Wait > w.longestWait(c) {
			return fmt.Errorf("locked out for %s", c.Result.Wait)
		}
	}
	if refused == r.admitted {
		return fmt.Errorf("admitted %t, but a counter refused: %t", r.admitted, refused)
	}
	return nil
}

func (w *world) longestWait(c counters.Charge) time.Duration {
	wait := w.Window
	if w.Algorithm == "bucket" { // what is overdrawn comes back first
		wait = max(wait, w.Window*time.Duration(c.Result.Used+c.Cost)/time.Duration(c.Limit))
	}
	if w.Skew > maxFollowedSkew && w.Skew > wait {
		// A merge can pass on a lead that its replica followed, so each other clock may add one.
		return wait + maxFollowedSkew*time.Duration(len(w.started)-1) + ms
	}
	return wait + w.Skew + ms
}

// mayHaveCounted says whether r's cost may be in the count that the observer was told of.
func (w *world) mayHaveCounted(r, observer *request) bool {
	switch {
	case r.began > observer.ended:
		return false
	case w.Algorithm != "bucket" && r.ended+maxDelay+w.Window+w.Skew < observer.began:
		return false // its window is over
	case r.admitted, r.disconnected, errors.Is(r.err, counters.ErrContended):
		return true
	}
	// A request that a later item refused, or that ran out of time, holds its charge until its
	// refund. That is dropped after a merge, and misses a charge whose expiry has passed.
	refundHolds := w.failures+w.losses == 0 && w.Window == day
	return (w.SecondItem || r.err != nil) && (!refundHolds || r.ended >= observer.began-w.maxCacheAge())
}

// maxCacheAge is how out of date a refusal from a cached copy may be.
func (w *world) maxCacheAge() time.Duration {
	if w.LateCommands {
		return 100*ms + 2*maxDelay
	}
	return 100*ms + 20*ms
}

func (w *world) checkNothingCountsTwice(all []answer) error {
	for _, a := range all {
		var most int64
		for _, other := range all {
			if w.mayHaveCounted(other.request, a.request) {
				most += other.cost
			}
		}
		// A replica with no node adds what it presumes that the others admit.
		if a.answered() && a.Used > most && (!a.disconnected || a.cost == 0 || w.Replicas == 1 && !w.ReplicaRestarts) {
			return fmt.Errorf("counted twice: %s was told of %d used, when at most %d had been charged", a.name, a.Used, most)
		}
	}
	return nil
}

// quotas is how many times over a limit may be spent in one window: once, once more for
// each loss, and once by each replica if they may have counted apart.
func (w *world) quotas() int64 {
	served := len(w.started) - 1 // less the auditor
	if w.failures > 0 {
		return int64(served)
	}
	return int64(min(1+w.losses, served))
}

// capacity is the most that one quota admits within a span of time.
func (w *world) capacity(limit int64, span time.Duration) int64 {
	span += w.Skew + ms // clocks are read in whole milliseconds
	switch {
	case w.Window == day:
		return limit
	case w.Algorithm == "bucket":
		return limit + 1 + limit*int64(span)/int64(w.Window)
	case w.Algorithm == "sliding":
		return limit * int64(span/w.Window+1)
	}
	return limit * int64(span/w.Window+2) // the span may begin at one window's end
}

// skewEndsWindows says whether the clocks differ by so much that each replica finds the others' windows over.
func (w *world) skewEndsWindows() bool { return w.Skew > max(maxFollowedSkew, w.Window) }

func (w *world) checkBound(all []answer, limit int64) error {
	if w.skewEndsWindows() {
		return nil
	}
	passed := slices.DeleteFunc(slices.Clone(all), func(a answer) bool { return !a.passed() || a.cost == 0 })
	quotas, byWindowEnd := w.quotas(), map[int64]int64{}
	for i, first := range passed {
		var sum int64
		var end time.Duration
		for _, a := range passed[i:] {
			sum, end = sum+a.cost, max(end, a.ended)
			if most := quotas * w.capacity(limit, end-first.began); sum > most {
				return fmt.Errorf("too many: %d were admitted from %s to %s, and the bound is %d", sum, first.began, end, most)
			}
		}
		if w.Algorithm == "calendar" || w.Algorithm == "first-request" {
			if byWindowEnd[first.Until] += first.cost; byWindowEnd[first.Until] > quotas*limit {
				return fmt.Errorf("too many: over %d were admitted in the window of %s", quotas*limit, first.name)
			}
		}
	}
	return nil
}

// checkNoCountIsLost needs a window that outlasts the run. With one quota, each admission
// counts all those before it. With more, the audit still finds all that live replicas admitted.
func (w *world) checkNoCountIsLost(all []answer) error {
	if w.Window < day {
		return nil
	}
	// A replica that knows of no fault starts a lost item again, and records nothing. Then
	// only the higher of the two counts is kept.
	summed := !w.Evictions && (!w.ReplicaRestarts || w.failures == 0)
	for _, a := range all {
		least, audit := a.cost, slices.Contains(w.audits, a.request)
		byReplica := map[*replica]int64{}
		for _, earlier := range all {
			switch {
			case !earlier.passed() || earlier.ended >= a.began:
			case w.quotas() == 1:
				least += earlier.cost
			case !audit || earlier.replica.killed || earlier.inDoubt:
			case summed:
				least += earlier.cost
			default:
				byReplica[earlier.replica] += earlier.cost
				least = max(least, byReplica[earlier.replica])
			}
		}
		if a.passed() && a.Used < least || audit && !a.passed() {
			return fmt.Errorf("a count was lost: %s was told of %d used, when at least %d had been admitted", a.name, a.Used, least)
		}
	}
	return nil
}
