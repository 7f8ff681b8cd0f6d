package policy

import (
	"slices"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// Charges are the limits that one request meets, with the cost and the number
// in force for each. They are meant to be reused.
type Charges struct {
	// List is for [counters.Limiter.Take], in the policy's order.
	List []counters.Charge
	// Limits holds the limit of each charge in List.
	Limits []*Limit
	// Forbidden are the limits that the request could never fit, however long it
	// waited: their number is 0, or is below its cost.
	Forbidden []*Limit
}

// Reset empties c, keeping its buffers.
func (c *Charges) Reset() { *c = Charges{c.List[:0], c.Limits[:0], c.Forbidden[:0]} }

// ForbiddenBy is the enforced limit that makes the request a 403, or nil. If
// there is one, nothing is to be charged.
func (c *Charges) ForbiddenBy() *Limit {
	if i := slices.IndexFunc(c.Forbidden, func(l *Limit) bool { return !l.Shadow }); i >= 0 {
		return c.Forbidden[i]
	}
	return nil
}

// HasShadow reports whether any of the limits in List is a shadow.
func (c *Charges) HasShadow() bool {
	return slices.ContainsFunc(c.Limits, func(l *Limit) bool { return l.Shadow })
}

// Charge fills c for a request that was [Routed]. key is nil under a policy that
// needs none.
func (r *Route) Charge(c *Charges, req *check.Request, key *keys.Key, controls *counters.Controls) {
	c.Reset()
	since := epochsOf(r.Policy, key, controls)
	for _, l := range r.Policy.Limits {
		if !l.applies(req, &r.target) {
			continue
		}
		if quota := l.quota(req, r, key); !quota.Unlimited {
			c.add(l, quota, l.cost(req, &r.target), l.subject(req, r, key), key, since)
		}
	}
}

// Usage is the charges, at no cost, that read every counter which key alone
// identifies, in each policy that it may use.
func (s *Set) Usage(key *keys.Key, controls *counters.Controls) *Charges {
	return s.usage(key, controls, func(p *Policy, _ *Limit) bool { return p.Admits(key) })
}

// AccountUsage is like [Set.Usage], for the counters that key's account shares.
func (s *Set) AccountUsage(key *keys.Key, controls *counters.Controls) *Charges {
	return s.usage(key, controls, func(_ *Policy, l *Limit) bool { return l.SharedByAccount() })
}

func (s *Set) usage(key *keys.Key, controls *counters.Controls, wanted func(*Policy, *Limit) bool) *Charges {
	c := new(Charges)
	for _, p := range s.Policies {
		since := epochsOf(p, key, controls)
		for _, l := range p.Limits {
			if quota := l.keyQuota(key); l.Per.keyed() && wanted(p, l) && !quota.Unlimited {
				c.add(l, quota, 0, l.subject(nil, nil, key), key, since)
			}
		}
	}
	return c
}

func (c *Charges) add(l *Limit, quota keys.Quota, cost int64, subject counters.Subject, key *keys.Key, since epochs) {
	if quota.Limit == 0 || cost > l.Capacity(quota) {
		c.Forbidden = append(c.Forbidden, l)
		return
	}
	charge := counters.Charge{
		Meter: l.Meter, Subject: subject, Owner: subject, Breadth: l.breadth,
		Limit: quota.Limit, Burst: l.burst(quota), Cost: cost, Shadow: l.Shadow,
	}
	switch l.owner {
	case ownedByKey:
		charge.Owner, charge.OtherOwner = key.KeySubject, key.AccountSubject
	case ownedByAccount:
		charge.Owner = key.AccountSubject
		if l.Per.Has(ByKey) {
			charge.OtherOwner = key.KeySubject
		}
	}
	switch l.Per[0].Kind { // sorted, so key comes first and account next
	case ByKey:
		charge.Reset, charge.MovedUntil = since.key, since.movedUntil
	case ByAccount:
		charge.Reset = since.account
	}
	c.List, c.Limits = append(c.List, charge), append(c.Limits, l)
}

// epochs are the latest resets that cover a key's counters and its account's, and
// the latest move of the key's counters between items.
type epochs struct {
	key, account counters.Epoch
	movedUntil   int64
}

func epochsOf(p *Policy, key *keys.Key, controls *counters.Controls) (e epochs) {
	if key == nil {
		return e
	}
	e.account, e.movedUntil = controls.LastReset(key.AccountSubject), controls.MovedUntil(p.otherLayout)
	e.key = max(e.account, controls.LastReset(key.KeySubject))
	if key.Account == "" {
		e.account = e.key // it shares that quota with nobody
	}
	return e
}
