package policy

import (
	"net/netip"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/glob"
)

// overrides are a limit's numbers for some addresses, or for some values of one
// other subject.
type overrides struct {
	networks map[netip.Prefix]keys.Quota
	lengths  []int // of those networks, longest first

	part      part // whose values the rest are
	values    map[string]keys.Quota
	wildcards []wildcardOverride // the one with most fixed text first
}

type wildcardOverride struct {
	pattern glob.Glob
	quota   keys.Quota
}

// network is the narrowest network with an override that holds addr, or the zero Prefix.
func (o *overrides) network(addr netip.Addr) netip.Prefix {
	for _, spelling := range [...]netip.Addr{unwrapIPv4(addr), addr} {
		for _, bits := range o.lengths {
			network, _ := spelling.Prefix(bits) // on an error, one that is in no map
			if _, ok := o.networks[network]; ok {
				return network
			}
		}
	}
	return netip.Prefix{}
}

func (o *overrides) hasValues() bool { return len(o.values)+len(o.wildcards) > 0 }

// forValue prefers an exact name to a wildcard, which a missing value never fits.
func (o *overrides) forValue(value string) (keys.Quota, bool) {
	if quota, ok := o.values[value]; ok || value == "" {
		return quota, ok
	}
	for _, w := range o.wildcards {
		if w.pattern.Matches(value) {
			return w.quota, true
		}
	}
	return keys.Quota{}, false
}
