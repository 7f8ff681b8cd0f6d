package policy

import (
	"fmt"
	"slices"

	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

// cost adds an entry of costs to the limits that it concerns.
func (c *compiler) cost(p *Policy, e costEntry, byName map[string]*Limit, earlier []*cost) *cost {
	entry := &cost{match: c.match(e.Match), amount: e.Cost.Value}
	c.checkRange("cost", e.Cost, 0)
	limits := p.Limits
	if e.Limits.Given() {
		limits = nil
		for _, name := range c.list("limits", e.Limits) {
			if l := byName[name.Value]; l != nil {
				limits = append(limits, l)
			} else {
				c.faults.Add(name.Position, fmt.Sprintf("policy %q has no limit %q", p.Name, name.Value), suggest(name.Value, byName))
			}
		}
	}
	covering := map[*cost]bool{}
	for _, other := range earlier {
		if other.match.covers(&entry.match) {
			covering[other] = true
		}
	}
	charged := false
	for _, l := range limits {
		counted := &l.match
		if entry.match.namesHEAD() {
			counted = l.match.withImpliedHEAD()
		}
		// Leave out what can't be charged, so that it is not held against the limit.
		settled := slices.ContainsFunc(l.costs[max(len(l.costs)-1, 0):], func(last *cost) bool { return last.match.covers(counted) })
		hidden := len(covering) > 0 && slices.ContainsFunc(l.costs, func(other *cost) bool { return covering[other] })
		if settled || hidden || !entry.match.overlaps(counted) {
			continue
		}
		charged, l.costs = true, append(l.costs, entry)
		if entry.match.hasHeaderWildcard() || l.match.hasHeaderWildcard() || len(counted.methods) > len(l.match.methods) {
			c.lenientCosts[l] = true
		}
		if room, tooSmall := l.tooSmall(l.Quota, entry.amount); tooSmall {
			c.costFaults(l).Add(e.Cost.Position, fmt.Sprintf("a cost of %d could never fit limit %q, which holds %d", entry.amount, l.Name, room),
				"lower the cost, raise that limit, or name only other limits in this entry's limits")
		}
	}
	c.uses.note(e.Cost.Position, fmt.Sprintf("entry %d of costs", len(earlier)+1), charged,
		"no limit counts its requests, or an earlier entry takes them all", "put the narrower entry first, or remove this one")
	return entry
}

// costFaults is where to report that a cost can't fit l. Where the two meet
// only through a wildcard or an implied HEAD, a release that had neither served
// the file, so it is a warning.
func (c *compiler) costFaults(l *Limit) *yamlfile.Faults {
	if c.lenientCosts[l] {
		return &c.set.Warnings
	}
	return &c.faults
}

// noteCheapWildcards names each wildcard that makes requests cheaper than a
// later entry, or the default of 1, would.
func (c *compiler) noteCheapWildcards(costs []*cost) {
	dearestLater := int64(1)
	for _, entry := range slices.Backward(costs) {
		if entry.amount < dearestLater {
			c.noteWildcards(&entry.match, fmt.Sprintf("costs only %d", entry.amount))
		}
		dearestLater = max(dearestLater, entry.amount)
	}
}
