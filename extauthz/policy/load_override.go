package policy

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/glob"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

func (c *compiler) plan(plan entry[entries[keys.Quota]]) {
	c.set.plans[plan.name] = true
	for _, e := range plan.value {
		l, faults := c.set.checkOverride(e.name, e.value, e.Position)
		*c.costFaults(l) = append(*c.costFaults(l), faults...)
		if l != nil {
			l.plans[plan.name] = e.value
		}
	}
}

// checkOverride checks a plan's, an account's or a key's number for the limit
// named POLICY.LIMIT. The limit is nil if there is none.
func (s *Set) checkOverride(id string, quota keys.Quota, at yamlfile.Position) (*Limit, yamlfile.Faults) {
	l := s.limits[id]
	switch {
	case l == nil:
		return nil, yamlfile.Faults{at.Fault(fmt.Sprintf("there is no limit %q", id), suggest(id, s.limits))}
	case !s.byName[l.Policy].NeedsKey:
		return nil, yamlfile.Faults{at.Fault(fmt.Sprintf("%s is in a policy with auth: none, where no key counts", id), "use that limit's overrides in cupo.yaml")}
	}
	return l, l.checkQuota(quota, at)
}

func (l *Limit) checkQuota(quota keys.Quota, at yamlfile.Position) (faults yamlfile.Faults) {
	if l.Meter != nil && quota.Burst != 0 && l.Meter.Algorithm() != counters.Bucket {
		faults.Add(at, fmt.Sprintf("%s is not a bucket, so it has no burst", l.id), "remove burst, or use algorithm: bucket")
	}
	var dearest int64
	for _, c := range l.costs {
		dearest = max(dearest, c.amount)
	}
	if room, tooSmall := l.tooSmall(quota, dearest); tooSmall {
		faults.Add(at, fmt.Sprintf("a cost of %d could never fit %s, which would hold %d", dearest, l.id, room), fmt.Sprintf("allow at least %d, or 0 to forbid", dearest))
	}
	return faults
}

// tooSmall reports whether quota bars this cost without meaning to, as 0 does.
func (l *Limit) tooSmall(quota keys.Quota, cost int64) (room int64, tooSmall bool) {
	if l.Meter == nil || quota.Unlimited || quota.Limit == 0 {
		return 0, false
	}
	quota.Burst = cmp.Or(quota.Burst, l.Quota.Burst)
	return l.room(quota), cost > l.room(quota)
}

func (c *compiler) overrides(l *Limit, written entries[keys.Quota]) {
	textParts := slices.DeleteFunc(slices.Clone(l.per), func(p part) bool { return p.kind != byHeader && p.kind != byParam && p.kind != byMethod })
	o := &l.overrides
	o.networks, o.values = map[netip.Prefix]keys.Quota{}, map[string]keys.Quota{}
	for _, e := range written {
		*c.costFaults(l) = append(*c.costFaults(l), l.checkQuota(e.value, e.Position)...)
		before := o.count()
		// A name may be a header's value, so no fault repeats it.
		switch network, isNetwork := parseNetwork(e.name); {
		case len(l.per) == 0: // reported already
			continue
		case isNetwork && l.per.has(byIP):
			o.networks[network], o.lengths = e.value, append(o.lengths, network.Bits())
		case len(textParts) == 1:
			o.part = textParts[0]
			c.overrideValue(l, e)
		case l.per.has(byIP):
			c.faults.Add(e.Position, "this override names no address or network", "write it like 192.0.2.7, 10.0.0.0/8 or 2001:db8::/32")
			continue
		default:
			c.faults.Add(e.Position, "overrides need a limit per ip, or per just one header, param or method", "set a key's or an account's number in keys.yaml, or use a plan")
			continue
		}
		if o.count() == before {
			c.faults.Add(e.Position, "this override is an earlier one, spelt another way", "keep one of the two")
		}
	}
	slices.SortFunc(o.lengths, func(a, b int) int { return cmp.Compare(b, a) })
	o.lengths = slices.Compact(o.lengths)
	if len(o.wildcards) > 0 && c.atMost(written[0].Position, len(o.wildcards), maxWildcardOverrides, "overrides with a wildcard") {
		slices.SortStableFunc(o.wildcards, func(a, b wildcardOverride) int {
			return cmp.Compare(len(b.pattern.FixedText()), len(a.pattern.FixedText()))
		})
	}
	// Routers serve HEAD with GET's handler, so a stricter number for GET holds for both.
	if ofGET, ok := o.values[http.MethodGet]; ok && o.part.kind == byMethod && exceeds(l.Quota, ofGET) {
		if _, named := o.values[http.MethodHead]; !named {
			o.values[http.MethodHead] = ofGET
		}
	}
}

// maxWildcardOverrides bounds the work for one request, which tries each in turn.
const maxWildcardOverrides = 1000

func (o *overrides) count() int { return len(o.networks) + len(o.values) + len(o.wildcards) }

func exceeds(a, b keys.Quota) bool { return !b.Unlimited && (a.Unlimited || a.Limit > b.Limit) }

// overrideValue adds an override under its name as [Limit.text] would give it.
func (c *compiler) overrideValue(l *Limit, e entry[keys.Quota]) {
	o, name := &l.overrides, text{Value: e.name, Position: e.Position}
	var pattern glob.Glob
	switch {
	case o.part.kind == byMethod:
		pattern = glob.Literal(c.method(e.name, e.Position))
	case o.part.kind == byParam:
		pattern = c.value("", name, "this override's name").Map(paths.Segment)
	case o.part.isHost():
		parsed, _ := hostOf(e.name)
		pattern = c.value("host", text{Value: string(parsed), Position: e.Position}, "this override's name")
	default:
		pattern = c.value(o.part.name, name, "this override's name")
	}
	if !pattern.HasWildcard() {
		o.values[pattern.FixedText()] = e.value
		return
	}
	o.wildcards = append(o.wildcards, wildcardOverride{pattern, e.value})
	if exceeds(e.value, l.Quota) {
		c.noteWildcard(name, "gets "+e.value.String())
	}
}
