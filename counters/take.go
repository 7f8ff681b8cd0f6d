package counters

import (
	"context"
	"time"
)

// A Fallback says what Take does when the store is out of reach.
type Fallback uint8

const (
	// CountLocally decides from this replica's last sight of the counters.
	CountLocally Fallback = iota
	// Fail returns ErrUnavailable.
	Fail
)

// maxPlans bounds the retries of a request whose counters keep moving.
const maxPlans = 8

// Take makes all of the charges or none, and fills in their Results. If every
// cost is 0 it reads the counters afresh.
//
// Its errors are ErrUnavailable, ErrContended, and ctx's if that ended before
// the request's turn came. In that last case nothing was charged.
func (l *Limiter) Take(ctx context.Context, charges []Charge, fallback Fallback) (admitted bool, err error) {
	p := plans.Get().(*plan)
	p.begin(ctx, len(charges), fallback)
	verdict := replan
	for tries := 0; verdict == replan && err == nil; tries++ {
		if tries == maxPlans {
			err = ErrContended
			break
		}
		p.draw(charges)
		verdict, err = l.carryOut(p)
	}
	if err == nil {
		p.report(charges, l.clock())
	}
	if p.local {
		l.tally.local.Add(1)
	}
	p.ctx = nil
	plans.Put(p)
	return err == nil && verdict == fits, err
}

// carryOut takes a plan's steps in order. Most plans have one, which is atomic.
// With more, a step that refuses has the earlier ones given back, so a race or
// a crash can admit too few but never too many.
func (l *Limiter) carryOut(p *plan) (outcome, error) {
	for i := 1; i < len(p.steps); i++ {
		if s := p.steps[i]; l.likelyRefuses(s) {
			if err := l.do(s, look); err != nil {
				return refused, err
			}
			if p.local && p.fallback == Fail {
				return refused, ErrUnavailable
			}
			if s.outcome != fits {
				return l.explain(p, s)
			}
		}
	}
	for i, s := range p.steps {
		p.tellAway(s)
		err := l.do(s, take)
		if err == nil && s.outcome == fits {
			continue
		}
		for _, taken := range p.steps[:i] {
			if taken.tookAny() {
				_ = l.do(taken, giveBack) // if it fails, the charge stands until its window ends
			}
		}
		if err != nil {
			return refused, err
		}
		return l.explain(p, s)
	}
	return fits, nil
}

// explain completes the results of a plan that one step stopped, as another
// item may have a longer wait to tell of.
func (l *Limiter) explain(p *plan, stopped *step) (outcome, error) {
	verdict := stopped.outcome
	for _, s := range p.steps {
		if s != stopped && verdict != replan {
			if err := l.do(s, look); err != nil {
				return refused, err
			}
			verdict = max(verdict, s.outcome)
		}
	}
	return verdict, nil
}

// report copies the plan's results to the charges that it was drawn from.
func (p *plan) report(charges []Charge, clock int64) {
	for _, s := range p.steps {
		for i := range s.demands {
			if d := &s.demands[i]; d.place != away {
				r := d.result
				r.Remaining = max(d.size-r.Used, 0)
				r.Wait = time.Duration(max(r.Until-clock, 1)) * time.Millisecond
				charges[d.index].Result = r
			}
		}
	}
}
