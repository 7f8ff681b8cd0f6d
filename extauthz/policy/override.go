package policy

import (
	"net/netip"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/glob"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// Overrides are a limit's numbers for some addresses, or for some values of one
// other subject.
type Overrides struct {
	Networks map[netip.Prefix]keys.Quota
	Lengths  []int // of those networks, longest first

	Part      Part // whose values the rest are
	Values    map[string]keys.Quota
	Wildcards []WildcardOverride // the one with most fixed text first
}

// A WildcardOverride is the number for the values that match a pattern.
type WildcardOverride struct {
	Pattern glob.Glob
	Quota   keys.Quota
}

// network is the narrowest network with an override that holds addr, or the zero Prefix.
func (o *Overrides) network(addr netip.Addr) netip.Prefix {
	for _, spelling := range [...]netip.Addr{unwrapIPv4(addr), addr} {
		for _, bits := range o.Lengths {
			network, _ := spelling.Prefix(bits) // on an error, one that is in no map
			if _, ok := o.Networks[network]; ok {
				return network
			}
		}
	}
	return netip.Prefix{}
}

func (o *Overrides) hasValues() bool { return len(o.Values)+len(o.Wildcards) > 0 }

// forValue prefers an exact name to a wildcard, which a missing value never fits.
func (o *Overrides) forValue(value string) (keys.Quota, bool) {
	if quota, ok := o.Values[value]; ok || value == "" {
		return quota, ok
	}
	for _, w := range o.Wildcards {
		if w.Pattern.Matches(value) {
			return w.Quota, true
		}
	}
	return keys.Quota{}, false
}
