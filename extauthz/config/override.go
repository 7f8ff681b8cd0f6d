package config

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/glob"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

func (c *compiler) plan(plan entry[entries[keys.Quota]]) {
	c.config.plans[plan.name] = true
	for _, e := range plan.value {
		l, errs := c.config.checkOverride(e.name, e.value, e.Position)
		*c.costErrors(l) = append(*c.costErrors(l), errs...)
		if l != nil {
			l.Plans[plan.name] = e.value
		}
	}
}

// checkOverride checks a plan's, an account's or a key's number for the limit
// named POLICY.LIMIT. The limit is nil if there is none.
func (s *Config) checkOverride(id string, quota keys.Quota, at yamlfile.Position) (*policy.Limit, yamlfile.Errors) {
	l := s.limits[id]
	switch {
	case l == nil:
		return nil, yamlfile.Errors{at.NewError(fmt.Sprintf("there is no limit %q", id), suggest(id, s.limits))}
	case !s.ByName[l.Policy].NeedsKey:
		return nil, yamlfile.Errors{at.NewError(fmt.Sprintf("%s is in a policy with auth: none, where no key counts", id), "use that limit's overrides in cupo.yaml")}
	}
	return l, checkQuota(l, quota, at)
}

func checkQuota(l *policy.Limit, quota keys.Quota, at yamlfile.Position) (errs yamlfile.Errors) {
	if l.Meter != nil && quota.Burst != 0 && l.Meter.Algorithm() != counters.Bucket {
		errs.Add(at, fmt.Sprintf("%s is not a bucket, so it has no burst", l.ID), "remove burst, or use algorithm: bucket")
	}
	var dearest int64
	for _, c := range l.Costs {
		dearest = max(dearest, c.Amount)
	}
	if room, tooSmall := isTooSmall(l, quota, dearest); tooSmall {
		errs.Add(at, fmt.Sprintf("a cost of %d could never fit %s, which would hold %d", dearest, l.ID, room), fmt.Sprintf("allow at least %d, or 0 to forbid", dearest))
	}
	return errs
}

// isTooSmall reports whether quota bars this cost without meaning to, as 0 does.
func isTooSmall(l *policy.Limit, quota keys.Quota, cost int64) (room int64, tooSmall bool) {
	if l.Meter == nil || quota.Unlimited || quota.Limit == 0 {
		return 0, false
	}
	quota.Burst = cmp.Or(quota.Burst, l.Quota.Burst)
	return l.Capacity(quota), cost > l.Capacity(quota)
}

func (c *compiler) overrides(l *policy.Limit, written entries[keys.Quota]) {
	textParts := slices.DeleteFunc(slices.Clone(l.Per), func(p policy.Part) bool {
		return p.Kind != policy.ByHeader && p.Kind != policy.ByParam && p.Kind != policy.ByMethod
	})
	o := &l.Overrides
	o.Networks, o.Values = map[netip.Prefix]keys.Quota{}, map[string]keys.Quota{}
	for _, e := range written {
		*c.costErrors(l) = append(*c.costErrors(l), checkQuota(l, e.value, e.Position)...)
		before := countOverrides(o)
		// A name may be a header's value, so no error repeats it.
		switch network, isNetwork := parseNetwork(e.name); {
		case len(l.Per) == 0: // reported already
			continue
		case isNetwork && l.Per.Has(policy.ByIP):
			o.Networks[network], o.Lengths = e.value, append(o.Lengths, network.Bits())
		case len(textParts) == 1:
			o.Part = textParts[0]
			c.overrideValue(l, e)
		case l.Per.Has(policy.ByIP):
			c.errs.Add(e.Position, "this override names no address or network", "write it like 192.0.2.7, 10.0.0.0/8 or 2001:db8::/32")
			continue
		default:
			c.errs.Add(e.Position, "overrides need a limit per ip, or per just one header, param or method", "set a key's or an account's number in keys.yaml, or use a plan")
			continue
		}
		if countOverrides(o) == before {
			c.errs.Add(e.Position, "this override is an earlier one, spelt another way", "keep one of the two")
		}
	}
	slices.SortFunc(o.Lengths, func(a, b int) int { return cmp.Compare(b, a) })
	o.Lengths = slices.Compact(o.Lengths)
	if len(o.Wildcards) > 0 && c.atMost(written[0].Position, len(o.Wildcards), maxWildcardOverrides, "overrides with a wildcard") {
		slices.SortStableFunc(o.Wildcards, func(a, b policy.WildcardOverride) int {
			return cmp.Compare(len(b.Pattern.FixedText()), len(a.Pattern.FixedText()))
		})
	}
	// Routers serve HEAD with GET's handler, so a stricter number for GET holds for both.
	if ofGET, ok := o.Values[http.MethodGet]; ok && o.Part.Kind == policy.ByMethod && exceeds(l.Quota, ofGET) {
		if _, named := o.Values[http.MethodHead]; !named {
			o.Values[http.MethodHead] = ofGET
		}
	}
}

// maxWildcardOverrides bounds the work for one request, which tries each in turn.
const maxWildcardOverrides = 1000

func countOverrides(o *policy.Overrides) int {
	return len(o.Networks) + len(o.Values) + len(o.Wildcards)
}

func exceeds(a, b keys.Quota) bool { return !b.Unlimited && (a.Unlimited || a.Limit > b.Limit) }

// overrideValue adds an override under its name in the form that a request's value is compared in.
func (c *compiler) overrideValue(l *policy.Limit, e entry[keys.Quota]) {
	o, name := &l.Overrides, text{Value: e.name, Position: e.Position}
	var pattern glob.Glob
	switch {
	case o.Part.Kind == policy.ByMethod:
		pattern = glob.Literal(c.method(e.name, e.Position))
	case o.Part.Kind == policy.ByParam:
		pattern = c.value("", name, "this override's name").Map(paths.Segment)
	case o.Part.IsHost():
		parsed, _ := policy.ParseHost(e.name)
		pattern = c.value("host", text{Value: string(parsed), Position: e.Position}, "this override's name")
	default:
		pattern = c.value(o.Part.Name, name, "this override's name")
	}
	if e.name == "default" {
		c.config.Notes.Add(e.Position, `note: this override is only for the value "default"`, "the limit's own number is the one for all other values")
	}
	if !pattern.HasWildcard() {
		o.Values[pattern.FixedText()] = e.value
		return
	}
	o.Wildcards = append(o.Wildcards, policy.WildcardOverride{Pattern: pattern, Quota: e.value})
	if exceeds(e.value, l.Quota) {
		c.noteWildcards([]text{name}, "gets "+e.value.String())
	}
}
