package policy

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/template"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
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

	ID        string // POLICY.LIMIT
	Per       Per
	Match     Match
	Costs     []*Cost // those that could apply to it, in the file's order
	Plans     map[string]keys.Quota
	Overrides Overrides

	// Set by [Policy.AssignOwners].
	owner   owner
	breadth uint8
}

// PerNames lists the limit's subjects, as cupo.yaml writes them.
func (l *Limit) PerNames() []string {
	names := make([]string, len(l.Per))
	for i, p := range l.Per {
		names[i] = p.String()
	}
	return names
}

// An owner says whose item holds a limit's counters.
type owner uint8

const (
	ownedBySubject owner = iota
	ownedByKey
	ownedByAccount
)

// AssignOwners puts the counters that a request touches in one item where it can, so that
// one atomic step takes from them all. A key's counters are in its account's item if the
// policy has a limit on the account, so an edit of other limits can move them.
func (p *Policy) AssignOwners() {
	hasAccountLimit := slices.ContainsFunc(p.Limits, func(l *Limit) bool { return slices.Equal(l.Per, Per{{Kind: ByAccount}}) })
	p.Layout, p.otherLayout = counters.Bounded("keys apart", p.Name), counters.Bounded("keys with their account", p.Name)
	if hasAccountLimit {
		p.Layout, p.otherLayout = p.otherLayout, p.Layout
	}
	for _, l := range p.Limits {
		switch {
		case l.SharedByAccount(), l.Per.Has(ByKey) && hasAccountLimit:
			l.owner, l.breadth = ownedByAccount, breadths[ByAccount]
		case l.Per.Has(ByKey):
			l.owner, l.breadth = ownedByKey, breadths[ByKey]
		default:
			l.owner, l.breadth = ownedBySubject, l.Per.breadth()
		}
	}
}

// A Cost is one entry of a policy's costs.
type Cost struct {
	Match  Match
	Amount int64
}

// applies reports whether l counts a request. GET takes in HEAD.
func (l *Limit) applies(req *check.Request, t *target) bool {
	return l.Match.matches(req, t) || t.method == http.MethodHead && l.Match.matches(req, t.asGET())
}

// cost is that of the first entry that fits. HEAD costs no less than GET,
// unless an entry names it.
func (l *Limit) cost(req *check.Request, t *target) int64 {
	if t.method != http.MethodHead {
		return l.firstCost(req, t).Amount
	}
	own := l.firstCost(req, t)
	if own.Match.NamesHEAD() {
		return own.Amount
	}
	return max(own.Amount, l.firstCost(req, t.asGET()).Amount)
}

var defaultCost = Cost{Amount: 1}

func (l *Limit) firstCost(req *check.Request, t *target) *Cost {
	for _, c := range l.Costs {
		if c.Match.matches(req, t) {
			return c
		}
	}
	return &defaultCost
}

// chargesAlike reports whether two routes of one request meet l alike.
func (l *Limit) chargesAlike(req *check.Request, a, b *Route) bool {
	applies := l.applies(req, &a.target)
	if applies != l.applies(req, &b.target) {
		return false
	}
	if !applies {
		return true
	}
	for _, p := range l.Per {
		if (p.Kind == ByParam || p.IsHost()) && l.valueOf(p, req, a) != l.valueOf(p, req, b) {
			return false
		}
	}
	return l.cost(req, &a.target) == l.cost(req, &b.target)
}

// quota is the number in force for a request.
func (l *Limit) quota(req *check.Request, r *Route, key *keys.Key) keys.Quota {
	quota, o := l.keyQuota(key), &l.Overrides
	if len(o.Networks) > 0 {
		if network := o.network(r.proxies.clientAddress(req)); network.IsValid() {
			return withOverride(quota, o.Networks[network])
		}
	}
	if o.hasValues() {
		if override, ok := o.forValue(l.valueOf(o.Part, req, r)); ok {
			return withOverride(quota, override)
		}
	}
	return quota
}

// keyQuota is the key's number, else its account's, its plan's or the policy's.
func (l *Limit) keyQuota(key *keys.Key) keys.Quota {
	if key == nil {
		return l.Quota
	}
	quota := overridden(overridden(l.Quota, l.Plans, key.Plan), key.AccountLimits, l.ID)
	if key.Account != "" && l.SharedByAccount() {
		return quota
	}
	return overridden(quota, key.Limits, l.ID)
}

// overridden is the quota that overrides has under name, or else base.
func overridden(base keys.Quota, overrides map[string]keys.Quota, name string) keys.Quota {
	if override, ok := overrides[name]; ok {
		return withOverride(base, override)
	}
	return base
}

// withOverride is an override laid over base. A bare number keeps base's burst, so that
// raising a rate never shrinks a bucket.
func withOverride(base, override keys.Quota) keys.Quota {
	override.Burst = cmp.Or(override.Burst, base.Burst)
	return override
}

// SharedByAccount reports whether all the keys of an account share l's counter.
func (l *Limit) SharedByAccount() bool { return l.Per.Has(ByAccount) && !l.Per.Has(ByKey) }

// burst is the size of a bucket under quota, and 0 for other algorithms.
func (l *Limit) burst(quota keys.Quota) int64 {
	if l.Meter.Algorithm() != counters.Bucket {
		return 0
	}
	return cmp.Or(quota.Burst, quota.Limit)
}

// Capacity is the most that one request could cost under quota.
func (l *Limit) Capacity(quota keys.Quota) int64 { return cmp.Or(l.burst(quota), quota.Limit) }
