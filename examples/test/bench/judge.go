package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/quota"
)

const (
	// mostLost is the share of a turn's requests that may end in a timeout or a
	// 503. They are reported, and not counted as decisions.
	mostLost = 0.01
	// lagAllowed is how many requests too many a contestant that counts after
	// answering may admit. It is there to be timed, not to be shown inexact.
	lagAllowed = 10_000
)

// A ledger is every verdict of a turn, warm-up included.
type ledger struct {
	began    time.Time
	ended    time.Time
	sent     int
	statuses map[int]int
	failed   int
	failure  string
}

func newLedger() ledger { return ledger{began: time.Now(), statuses: map[int]int{}} }

func (l *ledger) add(result driver.Result) {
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
func (l *ledger) windows(c contestant, w workload) int {
	began := l.began
	if c.role == rolePeer || w.calendar {
		began = began.Truncate(time.Minute)
	}
	return int(l.ended.Sub(began)/time.Minute) + 1
}

// decided counts the replies that are a right answer to some request of the workload.
func decided(c contestant, w workload, statuses map[int]int) int {
	switch {
	case !c.decides():
		return statuses[http.StatusOK]
	case w.runaway:
		return statuses[http.StatusOK] + statuses[http.StatusTooManyRequests]
	case w.strangers && w.lookup:
		// Strangers beyond what the backend may be asked about can't be checked.
		return statuses[w.status] + statuses[http.StatusServiceUnavailable]
	default:
		return statuses[w.status]
	}
}

// lost counts the requests that were given no verdict.
func (l *ledger) lost(c contestant, w workload) int {
	return min(l.failed+l.statuses[http.StatusServiceUnavailable], l.sent-decided(c, w, l.statuses))
}

// judgeVerdicts says why a turn's figures must not be used, if there is a reason.
func judgeVerdicts(c contestant, w workload, l *ledger) error {
	lost := l.lost(c, w)
	if wrong := l.sent - decided(c, w, l.statuses) - lost; wrong > 0 {
		return fmt.Errorf("%d wrong verdicts; replies by status: %v", wrong, l.statuses)
	}
	if float64(lost) > mostLost*float64(l.sent) {
		return fmt.Errorf("%d of %d requests got no verdict: %d with a 503, %d with an error (%s)", lost, l.sent, lost-l.failed, l.failed, l.failure)
	}
	if l.statuses[w.status] == 0 {
		return fmt.Errorf("no reply was a %d; replies by status: %v", w.status, l.statuses)
	}
	if w.runaway && c.decides() {
		tally := quota.Tally{Admitted: l.statuses[http.StatusOK], Refused: l.statuses[http.StatusTooManyRequests], Lost: lost}
		most := w.limits.key * l.windows(c, w)
		if c.lags {
			most += lagAllowed
		}
		if tally.RefusedEarly(w.limits.key) || tally.Excess(most) > 0 {
			return fmt.Errorf("admitted %d of a runaway key's requests, not %d to %d", tally.Admitted, w.limits.key-lost, most)
		}
	}
	return nil
}

// judgeCount compares the requests that one key sent with the number that the
// contestant says it has used. Without it, admitting everything would pass.
func judgeCount(c contestant, w workload, l *ledger, sent, used int) error {
	least := sent - l.lost(c, w)
	switch {
	case l.windows(c, w) > 1:
		least = 1 // the count may have begun again
	case c.lags:
		least = min(least, 2)
	}
	if used < least || used > sent {
		return fmt.Errorf("counted %d of the %d requests that a key sent", used, sent)
	}
	return nil
}
