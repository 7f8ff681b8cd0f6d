package policy

import (
	"cmp"
	"net/netip"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/template"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// A Limit is one entry of a policy's limits.
type Limit struct {
	Policy, Name string
	Meter        *counters.Meter
	Window       string // in its shortest spelling
	// Quota is the policy's own number, which plans and overrides may replace.
	Quota   keys.Quota
	Shadow  bool
	Message template.Text

	id        string // POLICY.LIMIT
	per       per
	owner     owner
	breadth   uint8
	match     match
	costs     []*cost
	plans     map[string]keys.Quota
	overrides overrides
}

// Per lists the limit's subjects, as cupo.yaml writes them.
func (l *Limit) Per() []string {
	names := make([]string, len(l.per))
	for i, p := range l.per {
		names[i] = p.String()
	}
	return names
}

// An owner says whose item holds a limit's counters. It depends on the policy
// alone, as a counter that moved to another item would start again.
type owner uint8

const (
	itself owner = iota
	theKey
	theAccount
)

type cost struct {
	match  match
	amount int64
}

func (l *Limit) cost(req *wire.Request, path paths.Path) int64 {
	for _, c := range l.costs {
		if c.match.fits(req, path) {
			return c.amount
		}
	}
	return 1
}

// sameTerms reports whether two routes of one request meet l alike.
func (l *Limit) sameTerms(req *wire.Request, a, b *Route) bool {
	applies := l.match.fits(req, a.path)
	if applies != l.match.fits(req, b.path) {
		return false
	}
	if !applies {
		return true
	}
	for _, p := range l.per {
		if p.kind == byParam && a.param(l, p.name) != b.param(l, p.name) {
			return false
		}
	}
	return l.cost(req, a.path) == l.cost(req, b.path)
}

// overrides are a limit's numbers for some values of its other subjects.
type overrides struct {
	networks map[netip.Prefix]keys.Quota
	lengths  []int // of those networks, longest first
	values   map[string]keys.Quota
	part     part // whose values those are
}

// quota is the number in force for a request.
func (l *Limit) quota(req *wire.Request, r *Route, key *keys.Key) keys.Quota {
	quota, o := l.keyQuota(key), &l.overrides
	if len(o.networks) > 0 {
		addr := clientAddress(req, r.trustedHops)
		for _, bits := range o.lengths {
			network, _ := addr.Prefix(bits) // on an error, one that is in no map
			if _, ok := o.networks[network]; ok {
				return replaced(quota, o.networks, network)
			}
		}
	}
	if len(o.values) > 0 {
		return replaced(quota, o.values, l.text(o.part, req, r))
	}
	return quota
}

// keyQuota is the key's number, else its account's, its plan's or the policy's.
func (l *Limit) keyQuota(key *keys.Key) keys.Quota {
	if key == nil {
		return l.Quota
	}
	quota := replaced(replaced(l.Quota, l.plans, key.Plan), key.AccountLimits, l.id)
	if key.Account != "" && l.sharedByAccount() {
		return quota
	}
	return replaced(quota, key.Limits, l.id)
}

// replaced is the quota that overrides has under name, or else base. A bare
// number keeps base's burst, so that raising a rate never shrinks a bucket.
func replaced[Name comparable](base keys.Quota, overrides map[Name]keys.Quota, name Name) keys.Quota {
	quota, ok := overrides[name]
	if !ok {
		return base
	}
	quota.Burst = cmp.Or(quota.Burst, base.Burst)
	return quota
}

func (l *Limit) sharedByAccount() bool { return l.per.has(byAccount) && !l.per.has(byKey) }

// burst is the size of a bucket under quota, and 0 for other algorithms.
func (l *Limit) burst(quota keys.Quota) int64 {
	if l.Meter.Algorithm() != counters.Bucket {
		return 0
	}
	return cmp.Or(quota.Burst, quota.Limit)
}

// room is the most that one request could cost under quota.
func (l *Limit) room(quota keys.Quota) int64 { return cmp.Or(l.burst(quota), quota.Limit) }
