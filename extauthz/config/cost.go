package config

import (
	"fmt"
	"slices"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// A cost is an entry of costs, with the wildcards of its match as they were written.
type cost struct {
	*policy.Cost
	wildcards []text
}

// cost adds an entry of costs to the limits that it concerns.
func (c *compiler) cost(p *policy.Policy, e costEntry, byName map[string]*policy.Limit, earlier []cost) cost {
	match, wildcards := c.match(e.Match)
	entry := &policy.Cost{Match: match, Amount: e.Cost.Value}
	c.checkRange("cost", e.Cost, 0)
	limits := p.Limits
	if e.Limits.Given() {
		limits = nil
		for _, name := range c.list("limits", e.Limits) {
			if l := byName[name.Value]; l != nil {
				limits = append(limits, l)
			} else {
				c.errs.Add(name.Position, fmt.Sprintf("policy %q has no limit %q", p.Name, name.Value), suggest(name.Value, byName))
			}
		}
	}
	covering := map[*policy.Cost]bool{}
	for _, other := range earlier {
		if covers(&other.Match, &entry.Match) {
			covering[other.Cost] = true
		}
	}
	charged := false
	for _, l := range limits {
		counted := &l.Match
		if entry.Match.NamesHEAD() {
			counted = withImpliedHEAD(&l.Match)
		}
		// Leave out what can't be charged, so that it is not held against the limit.
		settled := slices.ContainsFunc(l.Costs[max(len(l.Costs)-1, 0):], func(last *policy.Cost) bool { return covers(&last.Match, counted) })
		hidden := len(covering) > 0 && slices.ContainsFunc(l.Costs, func(other *policy.Cost) bool { return covering[other] })
		if settled || hidden || !overlaps(&entry.Match, counted) {
			continue
		}
		charged, l.Costs = true, append(l.Costs, entry)
		if hasHeaderWildcard(&entry.Match) || hasHeaderWildcard(&l.Match) || len(counted.Methods) > len(l.Match.Methods) {
			c.lenientCosts[l] = true
		}
		if room, tooSmall := isTooSmall(l, l.Quota, entry.Amount); tooSmall {
			c.costErrors(l).Add(e.Cost.Position, fmt.Sprintf("a cost of %d could never fit limit %q, which holds %d", entry.Amount, l.Name, room),
				"lower the cost, raise that limit, or name only other limits in this entry's limits")
		}
	}
	c.uses.note(e.Cost.Position, fmt.Sprintf("entry %d of costs", len(earlier)+1), charged,
		"no limit counts its requests, or an earlier entry takes them all", "put the narrower entry first, or remove this one")
	return cost{entry, wildcards}
}

// costErrors is where to report that a cost can't fit l. Where the two meet
// only through a wildcard or an implied HEAD, a release that had neither served
// the file, so it is a warning.
func (c *compiler) costErrors(l *policy.Limit) *yamlfile.Errors {
	if c.lenientCosts[l] {
		return &c.config.Warnings
	}
	return &c.errs
}

// noteCheapWildcards names each wildcard that makes requests cheaper than a
// later entry, or the default of 1, would.
func (c *compiler) noteCheapWildcards(costs []cost) {
	dearestLater := int64(1)
	for _, entry := range slices.Backward(costs) {
		if entry.Amount < dearestLater {
			c.noteWildcards(entry.wildcards, fmt.Sprintf("costs only %d", entry.Amount))
		}
		dearestLater = max(dearestLater, entry.Amount)
	}
}
