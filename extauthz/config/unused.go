package config

import (
	"fmt"
	"slices"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// uses tracks whether settings have any effect. With YAML anchors, several
// policies may share one line, which is only at fault if none of them uses it.
type uses struct {
	unused []unusedSetting
	used   map[setting]bool
}

// A setting is something written at one place in the file.
type setting struct {
	at   yamlfile.Position
	name string
}

type unusedSetting struct {
	setting
	why, fix string
}

// note records one use of a setting. why and fix are for the case that it has no effect.
func (u *uses) note(at yamlfile.Position, name string, hasEffect bool, why, fix string) {
	switch {
	case at.Line == 0: // not written
	case hasEffect:
		u.used[setting{at, name}] = true
	default:
		u.unused = append(u.unused, unusedSetting{setting{at, name}, why, fix})
	}
}

func (u *uses) report(warnings *yamlfile.Errors) {
	for _, s := range u.unused {
		if !u.used[s.setting] {
			u.used[s.setting] = true // once is enough
			warnings.Add(s.at, fmt.Sprintf("%s has no effect, as %s", s.name, s.why), s.fix)
		}
	}
}

// noteUses looks at what a policy's other settings make of each one.
func (c *compiler) noteUses(p *policy.Policy, e *policyEntry) {
	noKey := fmt.Sprintf("policy %q has auth: none", p.Name)
	c.uses.note(e.KeyFrom.Position, "key_from", p.NeedsKey, noKey, "remove one of the two; for an optional key, see anonymous")
	c.uses.note(e.StripKey.Position, "strip_key", p.NeedsKey || !e.StripKey.Value, noKey, "remove one of the two")
	if e.Unauthorized.Kind() != yamlfile.Null {
		c.uses.note(e.Unauthorized.Position(), "unauthorized", p.NeedsKey, noKey, "remove one of the two")
	}
	c.uses.note(e.Priority.Position, "priority", e.Match.Given() || p.Priority == 0, fmt.Sprintf("policy %q has no match", p.Name), "add a match, or remove priority")

	for _, other := range c.config.Matched {
		if e.Match.Given() && other.Priority > p.Priority && covers(&other.Match, &p.Match) {
			c.config.Warnings.Add(e.Match.Position, fmt.Sprintf("the match of policy %q never wins, as policy %q takes all of its requests", p.Name, other.Name),
				"give the narrower match the higher priority")
			break
		}
	}
	for i, l := range p.Limits {
		written := &e.Limits[i]
		reachable := p == c.config.Default || overlaps(withImpliedHEAD(&l.Match), withImpliedHEAD(&p.Match))
		c.uses.note(written.Position, fmt.Sprintf("limit %q", l.Name), reachable,
			fmt.Sprintf("no request fits both its match and that of policy %q", p.Name), "correct one of them; a limit's paths are whole paths, not relative to its policy's")
		c.uses.note(written.Message.Position, fmt.Sprintf("the message of limit %q", l.Name), p.Style.Rejected.HasMessage(),
			fmt.Sprintf("the rejected body of policy %q has no {message}", p.Name), `add "{message}" to that body, or remove the message`)
		c.checkParams(p, l, written.Per.Position)
	}
}

// checkParams finds the requests that a limit per param would count without one.
// They would all share a counter.
func (c *compiler) checkParams(p *policy.Policy, l *policy.Limit, at yamlfile.Position) {
	for _, part := range l.Per {
		if part.Kind == policy.ByParam && !alwaysHasParam(&l.Match, &p.Match, p == c.config.Default, part.Name) {
			c.config.Warnings.Add(at, fmt.Sprintf("limit %q also counts paths that have no {%s}, and their callers would share one counter", l.Name, part.Name),
				fmt.Sprintf("give the limit a match whose paths all have {%s}, and count the others with another limit", part.Name))
		}
	}
}

// alwaysHasParam reports whether each request that a limit counts has {name} in
// one of the limit's paths, or else in one of its policy's.
func alwaysHasParam(limit, ofPolicy *policy.Match, isDefault bool, name string) bool {
	policySupplies := func(overlaps func(paths.Pattern) bool) bool {
		return !isDefault && len(ofPolicy.Paths) > 0 &&
			!slices.ContainsFunc(ofPolicy.Paths, func(p paths.Pattern) bool { return overlaps(p) && !p.Binds(name) })
	}
	if len(limit.Paths) == 0 {
		return policySupplies(func(paths.Pattern) bool { return true })
	}
	return !slices.ContainsFunc(limit.Paths, func(p paths.Pattern) bool { return !p.Binds(name) && !policySupplies(p.Overlaps) })
}
