package counters

import (
	"context"
	"errors"
	"slices"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

// A Fallback says what Take does when no node is left.
type Fallback uint8

const (
	// CountLocally decides on this replica's cached copy of the counters, of which it
	// takes its share of what is left.
	CountLocally Fallback = iota
	// Fail returns ErrUnavailable.
	Fail
)

// maxTries bounds the tries of a request whose counters keep moving between items.
const maxTries = 8

// A Reservation is Take's answer to one request.
type Reservation struct {
	Admitted bool
	// RefusedBy is the index of the refused charge with the longest wait, or -1 if the
	// request was admitted. ShadowRefusedBy is the same among the shadow charges.
	RefusedBy, ShadowRefusedBy int
}

// longestRefusal is the index of the refusal that lasts longest, or -1 if there is none.
func longestRefusal(charges []Charge, shadow bool) int {
	longest := -1
	for i := range charges {
		if c := &charges[i]; c.Result.Refused && c.Shadow == shadow && (longest < 0 || c.Result.Wait > charges[longest].Result.Wait) {
			longest = i
		}
	}
	return longest
}

// Take makes all of the charges or none, and fills in their Results. If every
// cost is 0 it reads the counters afresh.
//
// Its errors are ErrUnavailable, ErrContended, and ctx's if that has ended. In that last
// case the caller has given up, so whatever was charged is refunded.
func (l *Limiter) Take(ctx context.Context, charges []Charge, fallback Fallback) (Reservation, error) {
	t := l.begin(ctx, charges, fallback)
	defer l.end(t)
	for range maxTries {
		t.buildOps()
		outcome, err := l.execute(t)
		if err == nil && outcome == state.Retry {
			err = l.relocate(t)
		} else if err == nil {
			t.report(l.clock())
			return Reservation{outcome == state.Fits, longestRefusal(charges, false), longestRefusal(charges, true)}, nil
		}
		if err != nil {
			return Reservation{}, err
		}
	}
	return Reservation{}, ErrContended
}

// execute charges a txn's items in order. Most have one, which is atomic. With more,
// the earlier ones are refunded if a later one refuses, so a race or a crash can admit
// too few but never too many.
func (l *Limiter) execute(t *txn) (state.Outcome, error) {
	// Look first at a later item that is likely to refuse, to save a charge and its refund.
	for i, op := range t.ops {
		if i == 0 || !l.cachedCopyRefuses(op) {
			continue
		}
		switch err := l.ask(op, state.Peek); {
		case err != nil:
			return 0, err
		case op.Outcome == state.Fits:
		case t.decidedLocally && t.fallback == Fail:
			return 0, ErrUnavailable
		default:
			return l.peekAtOthers(t, op)
		}
	}
	for i, op := range t.ops {
		t.setSpilledExpiries(op)
		if err := l.ask(op, state.Charge); err != nil {
			l.refund(t.ops[:i])
			return 0, err
		} else if op.Outcome != state.Fits {
			l.refund(t.ops[:i])
			return l.peekAtOthers(t, op)
		}
	}
	if err := t.ctx.Err(); err != nil {
		l.refund(t.ops)
		return 0, err
	}
	return state.Fits, nil
}

// ask is submit, but an op that has only shadow counters is left out if its item fails.
func (l *Limiter) ask(op *queuedOp, action state.Action) error {
	err := l.submit(op, action)
	if (errors.Is(err, ErrUnavailable) || errors.Is(err, ErrContended)) && op.onlyShadows() {
		op.Outcome, err = state.Fits, nil
		for i := range op.Counters {
			op.Counters[i].Result, op.Counters[i].ChargedUntil, op.Counters[i].Misplaced = state.Result{}, 0, false
		}
	}
	return err
}

func (l *Limiter) refund(ops []*queuedOp) {
	for _, op := range ops {
		if op.chargedAny() {
			_ = l.submit(op, state.Refund) // if it fails, the charge stands until its window ends
		}
	}
}

// peekAtOthers completes the results of a txn that one op stopped, as another item may
// refuse too, and with a longer wait. If the txn must be tried again, there is no need. But
// one that only reads may have more items than tries, so it finds every misplaced counter now.
func (l *Limiter) peekAtOthers(t *txn, stopped *queuedOp) (state.Outcome, error) {
	outcome := stopped.Outcome
	onlyReads := !slices.ContainsFunc(t.charges, func(c Charge) bool { return c.Cost > 0 })
	for _, op := range t.ops {
		if op != stopped && (outcome != state.Retry || onlyReads) {
			if err := l.ask(op, state.Peek); err != nil {
				return 0, err
			}
			outcome = max(outcome, op.Outcome)
		}
	}
	return outcome, nil
}
