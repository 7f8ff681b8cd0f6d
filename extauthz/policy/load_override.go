package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

func (c *compiler) plan(plan entry[entries[keys.Quota]]) {
	c.set.plans[plan.name] = true
	for _, e := range plan.value {
		l, faults := c.set.checkOverride(e.name, e.value, e.Position)
		c.faults = append(c.faults, faults...)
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
		c.faults = append(c.faults, l.checkQuota(e.value, e.Position)...)
		before := len(o.networks) + len(o.values)
		// A name may be a header's value, so no fault repeats it.
		switch network, isNetwork := parseNetwork(e.name); {
		case len(l.per) == 0: // reported already
			continue
		case isNetwork && l.per.has(byIP):
			o.networks[network], o.lengths = e.value, append(o.lengths, network.Bits())
		case len(textParts) == 1:
			o.part = textParts[0]
			o.values[c.overridden(o.part, e)] = e.value
		case l.per.has(byIP):
			c.faults.Add(e.Position, "this override names no address or network", "write it like 192.0.2.7, 10.0.0.0/8 or 2001:db8::/32")
			continue
		default:
			c.faults.Add(e.Position, "overrides need a limit per ip, or per just one header, param or method", "set a key's or an account's number in keys.yaml, or use a plan")
			continue
		}
		if len(o.networks)+len(o.values) == before {
			c.faults.Add(e.Position, "this override is an earlier one, spelt another way", "keep one of the two")
		}
	}
	slices.SortFunc(o.lengths, func(a, b int) int { return cmp.Compare(b, a) })
	o.lengths = slices.Compact(o.lengths)
}

// overridden is an override's name as [Limit.text] would give it.
func (c *compiler) overridden(p part, e entry[keys.Quota]) string {
	switch {
	case p.kind == byMethod:
		return c.method(e.name, e.Position)
	case p.kind == byParam:
		return paths.Segment(e.name)
	case p.name == "host":
		return string(hostOf(e.name))
	default:
		return e.name
	}
}

func parseNetwork(text string) (netip.Prefix, bool) {
	text = strings.TrimSpace(text)
	network, err := netip.ParsePrefix(text)
	if addr, notOne := netip.ParseAddr(text); notOne == nil {
		network, err = addr.Prefix(addr.BitLen())
	}
	if network.Addr().Is4In6() {
		const mapping = 96 // the bits before the IPv4 address
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-mapping)
	}
	return network.Masked(), err == nil && network.IsValid()
}
