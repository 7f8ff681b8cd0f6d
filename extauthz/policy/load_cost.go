package policy

import (
	"fmt"
	"slices"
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
	for _, l := range limits {
		// Leave out what can't be charged, so that it is not held against the limit.
		settled := len(l.costs) > 0 && l.costs[len(l.costs)-1].match.covers(&l.match)
		hidden := len(covering) > 0 && slices.ContainsFunc(l.costs, func(other *cost) bool { return covering[other] })
		if settled || hidden || !entry.match.overlaps(&l.match) {
			continue
		}
		l.costs = append(l.costs, entry)
		if room, tooSmall := l.tooSmall(l.Quota, entry.amount); tooSmall {
			c.faults.Add(e.Cost.Position, fmt.Sprintf("a cost of %d could never fit limit %q, which holds %d", entry.amount, l.Name, room),
				"lower the cost, raise that limit, or name only other limits in this entry's limits")
		}
	}
	return entry
}
