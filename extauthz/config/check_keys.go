package config

import (
	"fmt"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// CheckKeys finds the settings in the keys that do not do what they seem to.
// None of it stops the keys from being served.
func (s *Config) CheckKeys(set *keys.Set) yamlfile.Errors {
	warnings, _ := set.Warnings(s.Lookup != nil)
	return append(s.CheckReferences(set.References()), warnings...)
}

// CheckReferences finds what a keys file or a looked-up key names that s lacks
// or forbids. Such an override has no effect, unless it is only too small
// for some cost, which then gets a 403.
func (s *Config) CheckReferences(references []keys.Reference) (errs yamlfile.Errors) {
	const enough = 1000 // each takes a search for the name that was meant
	for _, ref := range references {
		if errs = append(errs, s.checkReference(ref)...); len(errs) >= enough {
			break
		}
	}
	return errs
}

func (s *Config) checkReference(ref keys.Reference) (errs yamlfile.Errors) {
	switch ref.Kind {
	case keys.PolicyName:
		if p := s.ByName[ref.Name]; p == nil {
			errs = append(errs, s.noSuchPolicy(ref.Name, ref.Position))
		} else if !p.NeedsKey {
			errs.Add(ref.Position, fmt.Sprintf("policy %q has auth: none, so it is open to all and reads no key", ref.Name), "remove it from the key's policies")
		}
	case keys.PlanName:
		if !s.plans[ref.Name] {
			fix := "add it to plans in cupo.yaml"
			if len(s.plans) > 0 {
				fix = suggest(ref.Name, s.plans) + " (or " + fix + ")"
			}
			errs.Add(ref.Position, fmt.Sprintf("there is no plan %q", ref.Name), fix)
		}
	case keys.KeyLimit, keys.AccountLimit:
		var l *policy.Limit
		switch l, errs = s.checkOverride(ref.Name, ref.Quota, ref.Position); {
		case l == nil:
		case ref.InAccount && l.SharedByAccount():
			errs.Add(ref.Position, fmt.Sprintf("%s is shared by the key's account, so the key can't override it", l.ID), "set it on the account, under accounts")
		case ref.Excluded:
			errs.Add(ref.Position, fmt.Sprintf("the key may not use policy %q, so its number for %s has no effect", l.Policy, l.ID), "add that policy to the key's policies, or remove the override")
		}
	}
	return errs
}
