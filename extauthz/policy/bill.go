package policy

import (
	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// A Bill is what one request owes. It is meant to be reused.
type Bill struct {
	// Charges are for [counters.Limiter.Take], in the policy's order.
	Charges []counters.Charge
	// Limits holds the limit of each charge.
	Limits []*Limit
	// Barred are the limits that the request could never fit, however long it
	// waited: their number is 0, or is below its cost.
	Barred []*Limit
}

// Reset empties b, keeping its room.
func (b *Bill) Reset() { *b = Bill{b.Charges[:0], b.Limits[:0], b.Barred[:0]} }

// BarredBy is the limit that makes the request a 403, or nil. If there is one,
// nothing is to be taken.
func (b *Bill) BarredBy() *Limit {
	for _, l := range b.Barred {
		if !l.Shadow {
			return l
		}
	}
	return nil
}

// Bill fills b for a request that was [Routed]. key is nil under a policy that
// needs none.
func (r *Route) Bill(b *Bill, req *wire.Request, key *keys.Key, marks *counters.Marks) {
	b.Reset()
	resets := resetsOf(key, marks)
	for _, l := range r.Policy.Limits {
		if !l.applies(req, &r.target) {
			continue
		}
		if quota := l.quota(req, r, key); !quota.Unlimited {
			b.add(l, quota, l.cost(req, &r.target), l.subject(req, r, key), key, resets)
		}
	}
}

// Usage is the bill, at no cost, that reads every counter which key alone
// identifies, in each policy that it may use.
func (s *Set) Usage(key *keys.Key, marks *counters.Marks) *Bill {
	return s.usage(key, marks, func(p *Policy, _ *Limit) bool { return p.Admits(key) })
}

// AccountUsage is like [Set.Usage], for the counters that key's account shares.
func (s *Set) AccountUsage(key *keys.Key, marks *counters.Marks) *Bill {
	return s.usage(key, marks, func(_ *Policy, l *Limit) bool { return l.sharedByAccount() })
}

func (s *Set) usage(key *keys.Key, marks *counters.Marks, wanted func(*Policy, *Limit) bool) *Bill {
	b, resets := new(Bill), resetsOf(key, marks)
	for _, p := range s.policies {
		for _, l := range p.Limits {
			if quota := l.keyQuota(key); l.per.keyed() && wanted(p, l) && !quota.Unlimited {
				b.add(l, quota, 0, l.subject(nil, nil, key), key, resets)
			}
		}
	}
	return b
}

func (b *Bill) add(l *Limit, quota keys.Quota, cost int64, subject counters.Subject, key *keys.Key, resets resets) {
	if quota.Limit == 0 || cost > l.room(quota) {
		b.Barred = append(b.Barred, l)
		return
	}
	charge := counters.Charge{
		Meter: l.Meter, Subject: subject, Owner: subject, Breadth: l.breadth,
		Limit: quota.Limit, Burst: l.burst(quota), Cost: cost, Shadow: l.Shadow,
	}
	switch l.owner {
	case theKey:
		charge.Owner = key.KeySubject
	case theAccount:
		charge.Owner = key.AccountSubject
	}
	switch l.per[0].kind { // sorted, so key comes first and account next
	case byKey:
		charge.Reset = resets.key
	case byAccount:
		charge.Reset = resets.account
	}
	b.Charges, b.Limits = append(b.Charges, charge), append(b.Limits, l)
}

// resets are the latest resets that cover a key's counters and its account's.
type resets struct{ key, account counters.Epoch }

func resetsOf(key *keys.Key, marks *counters.Marks) (r resets) {
	if key == nil {
		return r
	}
	r.account = marks.LastReset(key.AccountSubject)
	r.key = max(r.account, marks.LastReset(key.KeySubject))
	if key.Account == "" {
		r.account = r.key // it shares that quota with nobody
	}
	return r
}
