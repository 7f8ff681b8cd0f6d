package counters

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"sync"
)

// A plan is one request's charges, sorted into a step for each item.
type plan struct {
	ctx      context.Context
	fallback Fallback
	steps    []*step
	away     []bool // by charge: its counter is in an item of its own
	local    bool   // some step was decided without the store
	workspace
}

// A step is a claim on its way to its item.
type step struct {
	claim
	plan *plan
	item itemID
	rank int
	err  error

	next *step     // in the item's queue
	wake chan bool // true: lead the next commit; false: decided
}

// Plans are reused with their steps and buffers, so a request allocates none.
var plans = sync.Pool{New: func() any { return new(plan) }}

func (p *plan) begin(ctx context.Context, charges int, fallback Fallback) {
	p.ctx, p.fallback, p.local, p.steps = ctx, fallback, false, p.steps[:0]
	p.away = append(p.away[:0], make([]bool, charges)...)
}

// draw makes the steps, moving any counter that the last ones found misplaced.
func (p *plan) draw(charges []Charge) {
	for _, s := range p.steps {
		for i := range s.demands {
			if d := &s.demands[i]; d.misplaced {
				p.away[d.index] = d.place != away
			}
		}
	}
	p.steps = p.steps[:0]
	for i := range charges {
		c := &charges[i]
		d := demandFor(c, i)
		rank := 2*int(c.Breadth) + 1
		switch {
		case p.away[i]:
			p.stepFor(itemID{c.Meter.policy, c.Subject}, rank-1).add(d, own)
			p.stepFor(itemID{c.Meter.policy, c.Owner}, rank).add(d, away)
		case c.Subject != c.Owner:
			p.stepFor(itemID{c.Meter.policy, c.Owner}, rank).add(d, lodger)
		default:
			p.stepFor(itemID{c.Meter.policy, c.Owner}, rank).add(d, own)
		}
	}
	slices.SortStableFunc(p.steps, func(a, b *step) int { return a.rank - b.rank })
}

func demandFor(c *Charge, index int) demand {
	m := c.Meter
	d := demand{
		rule:    rule{algorithm: m.algorithm, window: m.window.length, size: min(c.Limit, MaxLimit), reset: c.Reset},
		counter: m.id ^ binary.LittleEndian.Uint64(c.Subject.digest[:]),
		cost:    min(c.Cost, MaxLimit),
		shadow:  c.Shadow,
		meter:   m,
		index:   index,
	}
	if m.algorithm == Bucket {
		d.rate, d.size = max(d.size, 1), min(cmp.Or(c.Burst, c.Limit), MaxLimit)
	}
	return d
}

// stepFor finds or adds an item's step. An item that holds away counters' place
// must come after theirs, so a step takes the highest rank that it is given.
func (p *plan) stepFor(item itemID, rank int) *step {
	for _, s := range p.steps {
		if s.item == item {
			s.rank = max(s.rank, rank)
			return s
		}
	}
	n := len(p.steps)
	p.steps = slices.Grow(p.steps, 1)[:n+1]
	if p.steps[n] == nil {
		p.steps[n] = &step{plan: p, wake: make(chan bool, 1)}
	}
	s := p.steps[n]
	s.item, s.rank, s.demands = item, rank, s.demands[:0]
	return s
}

func (s *step) add(d demand, at place) {
	d.place = at
	s.demands = append(s.demands, d)
}

// tellAway gives home's away demands the expiry that their own steps led to.
func (p *plan) tellAway(home *step) {
	for i := range home.demands {
		if d := &home.demands[i]; d.place == away {
			d.charged = p.chargedUntil(d.index)
		}
	}
}

func (p *plan) chargedUntil(index int) int64 {
	for _, s := range p.steps {
		for i := range s.demands {
			if d := &s.demands[i]; d.index == index && d.place != away {
				return d.charged
			}
		}
	}
	return 0
}

func (s *step) tookAny() bool {
	return slices.ContainsFunc(s.demands, func(d demand) bool { return d.place != away && d.charged != 0 })
}

// abandoned fails a step whose request has ended. A give-back is owed regardless.
func (s *step) abandoned() bool {
	if s.action != giveBack {
		s.err = s.plan.ctx.Err()
	}
	return s.err != nil
}
