package counters

import "errors"

const (
	// trustedFor is how long the last sight of an item may refuse requests
	// before the store is asked again.
	trustedFor = 100
	// maxBatch bounds the steps of one commit, and so a log entry and its receipt.
	maxBatch = 256
)

var errLeaderPanicked = errors.New("the commit that carried this request panicked")

// do puts a step to its item and waits for the outcome.
//
// A replica has one commit in flight for each item, led by one of the requests
// that it carries. Steps that arrive meanwhile queue, and ride the next.
func (l *Limiter) do(s *step, a action) error {
	s.action, s.err = a, nil
	if s.abandoned() {
		return s.err
	}
	sh := l.slots.shardOf(s.item)
	sl, queued, leads := l.answerOrQueue(sh, s)
	if queued && (leads || <-s.wake) {
		l.lead(sh, sl, s)
	}
	return s.err
}

func (l *Limiter) answerOrQueue(sh *shard, s *step) (sl *slot, queued, leads bool) {
	sh.Lock()
	defer sh.Unlock()
	clock := l.clock()
	sl = sh.use(s.item, clock)
	defer sh.rest(sl)
	if l.store == nil {
		l.decideAlone(sl, s, clock)
		return sl, false, false
	}
	if age := clock - sl.confirmedAt; age >= 0 && age < trustedFor && s.action != giveBack {
		if sl.judge(s, clock); s.outcome != fits || s.action == look {
			return sl, false, false
		}
	}
	s.next = nil
	if sl.first == nil {
		sl.first = s
	} else {
		sl.last.next = s
	}
	sl.last = s
	leads, sl.busy = !sl.busy, true
	return sl, true, leads
}

// likelyRefuses says whether the last sight of its item, however old, stops s.
func (l *Limiter) likelyRefuses(s *step) bool {
	sh := l.slots.shardOf(s.item)
	sh.Lock()
	defer sh.Unlock()
	sl := sh.slots[s.item.key()]
	if sl == nil {
		return false
	}
	sl.unpack()
	defer sh.rest(sl)
	sl.judge(s, l.clock())
	return s.outcome != fits
}

func (sl *slot) judge(s *step, clock int64) {
	now := sl.seen.timeFor(clock)
	s.prepare(now)
	sl.seen.judge(&s.claim, now)
}

// decideAlone applies a step to the replica's own copy. The shard is locked.
func (l *Limiter) decideAlone(sl *slot, s *step, clock int64) (changed bool) {
	rewound := l.rewind(sl.seen, clock)
	now := sl.seen.timeFor(clock)
	s.prepare(now)
	if changed = sl.seen.apply(&s.claim, now); changed || rewound {
		sl.pack(nil)
	}
	return changed
}

// lead commits the head of the queue, which starts with the leader's own step,
// then wakes the requests that rode along and the leader of the next commit.
func (l *Limiter) lead(sh *shard, sl *slot, leader *step) {
	p := leader.plan
	p.batch = p.batch[:0]
	sh.Lock()
	for ; sl.first != nil && len(p.batch) < maxBatch; sl.first = sl.first.next {
		p.batch = append(p.batch, sl.first)
	}
	sh.Unlock()

	c := commit{Limiter: l, shard: sh, slot: sl, link: &sl.link, workspace: &p.workspace, name: sl.id.name(), pending: p.batch}
	err := errLeaderPanicked
	defer func() {
		for _, s := range c.pending {
			s.err = err
		}
		sh.Lock()
		successor := sl.first
		if sl.busy = successor != nil; !sl.busy {
			sl.last = nil
			sh.rest(sl)
		}
		sh.Unlock()
		for _, s := range p.batch {
			if s != leader {
				s.wake <- false
			}
		}
		if successor != nil {
			successor.wake <- true // last, so that the scheduler runs it first
		}
	}()
	err = c.run()
}
