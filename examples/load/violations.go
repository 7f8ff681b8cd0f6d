package main

import (
	"math"
	"net/http"
	"slices"
	"time"
)

const (
	// slack covers the limiter's rounding of times to milliseconds.
	slack = 2 * time.Millisecond
	never = time.Duration(math.MaxInt64 / 2)
)

// A violation is a verdict that no correct limiter could have given.
type violation int

const (
	noViolation violation = iota
	wronglyAdmitted
	wronglyRefused
)

func (r *request) earliest() time.Duration { return r.sent - slack }
func (r *request) latest() time.Duration   { return r.answered + slack }
func (r *request) admitted() bool          { return r.status == http.StatusOK }

// lost requests may or may not have been counted.
func (r *request) lost() bool { return r.status == 0 || r.status >= http.StatusInternalServerError }

// findViolations finds the violation, if any, of each request. They must be in the order sent.
//
// A client can't see when a decision was made, and so neither when a window
// opened. Counting against a model would blame the limiter for each request in
// flight as a window turns, and a tolerance would hide real violations. So each
// window's opening is bounded from both sides, and only what is certain counts.
func findViolations(requests []request) []violation {
	violations := make([]violation, len(requests))
	charged := map[counter][]int{}
	for i := range requests {
		if r := &requests[i]; r.admitted() || r.lost() {
			for _, c := range countersOf(r) {
				charged[c] = append(charged[c], i)
			}
		}
	}
	full := map[counter][]span{}
	for c, indexes := range charged {
		var excess []int
		full[c], excess = walkWindows(requests, indexes, c.limit)
		for _, i := range excess {
			violations[i] = wronglyAdmitted
		}
	}

	for i := range requests {
		r := &requests[i]
		mayBeFull := func(c counter) bool {
			return slices.ContainsFunc(full[c], func(s span) bool { return r.latest() >= s.from && r.earliest() < s.until })
		}
		switch {
		case r.lost():
		case r.key == nil:
			if r.status != http.StatusUnauthorized {
				violations[i] = wronglyAdmitted // past the key check, at least
			}
		case r.admitted():
		case r.status != http.StatusTooManyRequests || !slices.ContainsFunc(countersOf(r), mayBeFull):
			violations[i] = wronglyRefused
		}
	}
	return violations
}

type span struct{ from, until time.Duration }

// walkWindows follows one counter through the requests that may have been
// charged to it. It returns the spans in which the counter may have been full,
// and the admissions that were certainly beyond the limit.
func walkWindows(requests []request, pending []int, limit int) (full []span, excess []int) {
	// What is known of the window before: when it closed, and whether it was full.
	closed, wasFull := span{-never, -never}, false
	for len(pending) > 0 {
		isLater := func(r *request) bool { return r.admitted() && (wasFull || r.earliest() >= closed.until) }

		// A window opens with the first request that is counted after the one before.
		opened, lastChance := span{max(closed.from, requests[pending[0]].earliest()), never}, time.Duration(0)
		for _, i := range pending {
			r := &requests[i]
			if r.earliest() > opened.until {
				break
			}
			lastChance = max(lastChance, r.latest())
			if isLater(r) {
				opened.until = min(opened.until, r.latest())
			}
		}
		closes := span{opened.from + window, min(opened.until, lastChance) + window}

		var possible, certain int
		var undecided []int // they may belong to a later window
		for len(pending) > 0 && requests[pending[0]].earliest() < closes.until {
			i := pending[0]
			pending = pending[1:]
			r := &requests[i]
			if possible++; possible == limit {
				full = append(full, span{r.earliest(), closes.until})
			}
			if r.latest() >= closes.from {
				undecided = append(undecided, i)
			} else if isLater(r) {
				if certain++; certain > limit {
					excess = append(excess, i)
				}
			}
		}
		pending = slices.Concat(undecided, pending)
		closed, wasFull = closes, certain >= limit
	}
	return full, excess
}
