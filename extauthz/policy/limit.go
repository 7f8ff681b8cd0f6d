package policy

import (
	"cmp"
	"net/http"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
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

// applies reports whether l counts a request. GET takes in HEAD.
func (l *Limit) applies(req *wire.Request, t *target) bool {
	return l.match.fits(req, t) || t.method == http.MethodHead && l.match.fits(req, t.asGET())
}

// cost is that of the first entry that fits. HEAD costs no less than GET,
// unless an entry names it.
func (l *Limit) cost(req *wire.Request, t *target) int64 {
	if t.method != http.MethodHead {
		return l.firstCost(req, t).amount
	}
	own := l.firstCost(req, t)
	if own.match.namesHEAD() {
		return own.amount
	}
	return max(own.amount, l.firstCost(req, t.asGET()).amount)
}

var defaultCost = cost{amount: 1}

func (l *Limit) firstCost(req *wire.Request, t *target) *cost {
	for _, c := range l.costs {
		if c.match.fits(req, t) {
			return c
		}
	}
	return &defaultCost
}

// sameTerms reports whether two routes of one request meet l alike.
func (l *Limit) sameTerms(req *wire.Request, a, b *Route) bool {
	applies := l.applies(req, &a.target)
	if applies != l.applies(req, &b.target) {
		return false
	}
	if !applies {
		return true
	}
	for _, p := range l.per {
		if (p.kind == byParam || p.isHost()) && l.text(p, req, a) != l.text(p, req, b) {
			return false
		}
	}
	return l.cost(req, &a.target) == l.cost(req, &b.target)
}

// quota is the number in force for a request.
func (l *Limit) quota(req *wire.Request, r *Route, key *keys.Key) keys.Quota {
	quota, o := l.keyQuota(key), &l.overrides
	if len(o.networks) > 0 {
		if network := o.network(r.proxies.clientAddress(req)); network.IsValid() {
			return over(quota, o.networks[network])
		}
	}
	if o.hasValues() {
		if override, ok := o.forValue(l.text(o.part, req, r)); ok {
			return over(quota, override)
		}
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

// replaced is the quota that overrides has under name, or else base.
func replaced(base keys.Quota, overrides map[string]keys.Quota, name string) keys.Quota {
	if override, ok := overrides[name]; ok {
		return over(base, override)
	}
	return base
}

// over is an override laid over base. A bare number keeps base's burst, so that
// raising a rate never shrinks a bucket.
func over(base, override keys.Quota) keys.Quota {
	override.Burst = cmp.Or(override.Burst, base.Burst)
	return override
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
