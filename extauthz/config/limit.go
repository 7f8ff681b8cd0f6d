package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/template"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

func (c *compiler) limits(p *policy.Policy, e *policyEntry) {
	c.algorithm(e.Algorithm)
	byName := map[string]*policy.Limit{}
	for i := range e.Limits {
		l := c.limit(p, &e.Limits[i], e.Algorithm)
		if name := e.Limits[i].Name; byName[l.Name] != nil && name.Given() {
			c.errs.Add(name.Position, fmt.Sprintf("policy %q has two limits named %q", p.Name, l.Name), "rename one")
		}
		p.Limits, byName[l.Name], c.config.limits[l.ID] = append(p.Limits, l), l, l
	}
	var costs []cost
	for _, written := range e.Costs {
		costs = append(costs, c.cost(p, written, byName, costs))
	}
	c.noteCheapWildcards(costs)
	for i, l := range p.Limits {
		c.overrides(l, e.Limits[i].Overrides)
	}
	p.AssignOwners()
}

func (c *compiler) limit(p *policy.Policy, e *limitEntry, inherited algorithmName) *policy.Limit {
	match, _ := c.match(e.Match)
	l := &policy.Limit{
		Policy:  p.Name,
		Name:    e.Name.Value,
		Quota:   e.Limit.Value,
		Shadow:  e.Shadow,
		Message: c.template(cmp.Or(e.Message.Value, "Rate limit exceeded"), template.OfLimit, e.Message.Position),
		ID:      p.Name + "." + e.Name.Value,
		Match:   match,
		Plans:   map[string]keys.Quota{},
	}
	if e.Name.Given() {
		c.checkName("limit", l.Name, e.Name.Position)
	}
	l.Per = c.per(p, l, e.Per)
	if l.Meter = c.meter(l, e, cmp.Or(e.Algorithm, inherited)); l.Meter != nil {
		l.Window = l.Meter.Window().String()
	}
	if e.Burst.Given() {
		l.Quota.Burst = e.Burst.Value
		c.checkRange("burst", e.Burst, 1)
	}
	c.errs = append(c.errs, checkQuota(l, l.Quota, cmp.Or(e.Burst.Position, e.Limit.Position))...)
	return l
}

// meter is nil if the limit has an error.
func (c *compiler) meter(l *policy.Limit, e *limitEntry, name algorithmName) *counters.Meter {
	if !name.Given() {
		c.errs.Add(e.Position, fmt.Sprintf("limit %q has no algorithm", l.Name), "set algorithm, here or on its policy, to "+algorithms)
	}
	algorithm := c.algorithm(name)
	window, err := counters.ParseWindow(e.Window.Value)
	if err != nil && e.Window.Given() {
		c.errs.Add(e.Window.Position, err.Error(), "write a window such as 30s, 1m, 1h, 1d, 1w or 1mo")
	}
	zone := c.zone(e.Timezone)
	if e.Timezone.Given() && algorithm != 0 && algorithm != counters.Calendar {
		c.errs.Add(e.Timezone.Position, fmt.Sprintf("a %s window has no time zone", algorithm), "use algorithm: calendar, or remove timezone")
	}
	if err != nil || algorithm == 0 || !IsName(l.Policy) {
		return nil
	}
	meter, err := counters.NewMeter(l.Policy, l.Name, algorithm, window, zone)
	if err != nil {
		c.errs.Add(e.Window.Position, err.Error(), "use algorithm: calendar, or a window in days")
	}
	return meter
}

const algorithms = "calendar, first-request, sliding or bucket"

// algorithm is 0 if the name is missing or wrong.
func (c *compiler) algorithm(name algorithmName) counters.Algorithm {
	algorithm, err := counters.ParseAlgorithm(strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(strings.TrimSpace(name.Value))))
	if err != nil && name.Given() {
		c.errs.Add(name.Position, fmt.Sprintf("there is no algorithm %q", name.Value), "use "+algorithms)
	}
	return algorithm
}

func (c *compiler) zone(name text) *time.Location {
	zone, err := time.LoadLocation(strings.TrimSpace(name.Value))
	// Replicas could disagree on what Local is.
	if err != nil || zone == time.Local {
		c.errs.Add(name.Position, fmt.Sprintf("there is no time zone %q", name.Value), "use an IANA name, such as America/Bogota or UTC")
	}
	return zone
}

func (c *compiler) per(p *policy.Policy, l *policy.Limit, list yamlfile.At[[]text]) policy.Per {
	var parts policy.Per
	for _, item := range c.list("per", list) {
		kindName, name, named := cutKind(item.Value)
		index := slices.Index(policy.PartNames[:], kindName)
		next := policy.Part{Kind: policy.PartKind(index), Name: name}
		switch {
		case index < 0 || named != (next.Kind == policy.ByHeader || next.Kind == policy.ByParam):
			c.errs.Add(item.Position, fmt.Sprintf("a limit can't be per %q", item.Value), "use key, account, ip, header:NAME, param:NAME, method or global, or a list such as [account, ip]")
			continue
		case next.Kind == policy.ByHeader:
			next.Name = c.requestHeader(name, item.Position, perHeaderSuspicions...)
			c.config.ReadsHosts = c.config.ReadsHosts || next.IsHost()
		case next.Kind == policy.ByParam && !slices.ContainsFunc(slices.Concat(l.Match.Paths, p.Match.Paths), func(p paths.Pattern) bool { return p.Binds(name) }):
			c.errs.Add(item.Position, fmt.Sprintf("no path of this limit or its policy has {%s}", name), fmt.Sprintf(`add one, as in match: {paths: ["/orders/{%s}"]}`, name))
		case next.Kind <= policy.ByAccount && !p.NeedsKey:
			c.errs.Add(item.Position, fmt.Sprintf("policy %q has auth: none, so its callers have no %s", p.Name, kindName), "count per ip, header:NAME or global")
		}
		parts = append(parts, next)
	}
	slices.SortFunc(parts, func(a, b policy.Part) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return slices.Compact(parts)
}

func (c *compiler) checkRange(field string, number yamlfile.At[int64], least int64) {
	if number.Value < least || number.Value > counters.MaxLimit {
		c.errs.Add(number.Position, fmt.Sprintf("%s %d is out of range", field, number.Value), fmt.Sprintf("use a number from %d to %d", least, counters.MaxLimit))
	}
}
