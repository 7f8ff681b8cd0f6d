package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/quota"
)

const (
	// maxLostShare is the share of a turn's requests that may end in a timeout or a
	// 503. They are reported, and not counted as decisions.
	maxLostShare = 0.01
	// lateCountSlack is how many requests too many a candidate that counts after
	// answering may admit. It is there to be timed, not to be shown inexact.
	lateCountSlack = 10_000
)

// A replyTally counts every reply of a turn, warm-up included.
type replyTally struct {
	began    time.Time
	ended    time.Time
	sent     int
	statuses map[int]int
	failed   int
	failure  string
}

func newReplyTally() replyTally { return replyTally{began: time.Now(), statuses: map[int]int{}} }

func (l *replyTally) add(result driver.Result) {
	l.ended = time.Now()
	l.sent += result.Sent()
	for status, replies := range result.Statuses {
		l.statuses[status] += replies
	}
	if result.Failed > 0 {
		l.failed += result.Failed
		l.failure = result.Failure
	}
}

// windows is the number of one-minute windows that the turn may have touched.
func (l *replyTally) windows(c candidate, w workload) int {
	began := l.began
	if c.role == rolePeer || w.calendar {
		began = began.Truncate(time.Minute)
	}
	return int(l.ended.Sub(began)/time.Minute) + 1
}

// decided counts the replies that are a right answer to some request of the workload.
func decided(c candidate, w workload, statuses map[int]int) int {
	switch {
	case !c.decides():
		return statuses[http.StatusOK]
	case w.runaway:
		return statuses[http.StatusOK] + statuses[http.StatusTooManyRequests]
	case w.madeUpKeys && w.lookup:
		// Made-up keys beyond what the backend may be asked about can't be checked.
		return statuses[w.status] + statuses[http.StatusServiceUnavailable]
	default:
		return statuses[w.status]
	}
}

// lost counts the requests that were given no verdict.
func (l *replyTally) lost(c candidate, w workload) int {
	return min(l.failed+l.statuses[http.StatusServiceUnavailable], l.sent-decided(c, w, l.statuses))
}

// checkVerdicts says why a turn's figures must not be used, if there is a reason.
func checkVerdicts(c candidate, w workload, l *replyTally) error {
	lost := l.lost(c, w)
	if wrong := l.sent - decided(c, w, l.statuses) - lost; wrong > 0 {
		return fmt.Errorf("%d wrong verdicts; replies by status: %v", wrong, l.statuses)
	}
	if float64(lost) > maxLostShare*float64(l.sent) {
		return fmt.Errorf("%d of %d requests got no verdict: %d with a 503, %d with an error (%s)", lost, l.sent, lost-l.failed, l.failed, l.failure)
	}
	if l.statuses[w.status] == 0 {
		return fmt.Errorf("no reply was a %d; replies by status: %v", w.status, l.statuses)
	}
	if w.runaway && c.decides() {
		tally := quota.Tally{Admitted: l.statuses[http.StatusOK], Refused: l.statuses[http.StatusTooManyRequests], Lost: lost}
		most := w.limits.key * l.windows(c, w)
		if c.countsLate {
			most += lateCountSlack
		}
		if tally.RefusedEarly(w.limits.key) || tally.Excess(most) > 0 {
			return fmt.Errorf("admitted %d of a runaway key's requests, not %d to %d", tally.Admitted, w.limits.key-lost, most)
		}
	}
	return nil
}

// checkCount compares the requests that one key sent with the number that the
// candidate says it has used. Without it, admitting everything would pass.
func checkCount(c candidate, w workload, l *replyTally, sent, used int) error {
	least := sent - l.lost(c, w)
	switch {
	case l.windows(c, w) > 1:
		least = 1 // the count may have begun again
	case c.countsLate:
		least = min(least, 2)
	}
	if used < least || used > sent {
		return fmt.Errorf("counted %d of the %d requests that a key sent", used, sent)
	}
	return nil
}
