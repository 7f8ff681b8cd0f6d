package policy

import (
	"fmt"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

// CheckKeys finds the settings in the keys that do not do what they seem to.
// None of it stops the keys from being served.
func (s *Set) CheckKeys(set *keys.Set) yamlfile.Faults {
	warnings, _ := set.Doubts(s.Lookup != nil)
	return append(s.CheckReferences(set.References()), warnings...)
}

// CheckReferences finds what a keys file or a looked-up key names that s lacks
// or forbids. An override at fault has no effect, unless it is only too small
// for some cost, which then gets a 403.
func (s *Set) CheckReferences(references []keys.Reference) (faults yamlfile.Faults) {
	const enough = 1000 // each takes a search for the name that was meant
	for _, ref := range references {
		if faults = append(faults, s.checkReference(ref)...); len(faults) >= enough {
			break
		}
	}
	return faults
}

func (s *Set) checkReference(ref keys.Reference) (faults yamlfile.Faults) {
	switch ref.Kind {
	case keys.PolicyName:
		if p := s.byName[ref.Name]; p == nil {
			faults = append(faults, s.noSuchPolicy(ref.Name, ref.Position))
		} else if !p.NeedsKey {
			faults.Add(ref.Position, fmt.Sprintf("policy %q has auth: none, so it is open to all and reads no key", ref.Name), "remove it from the key's policies")
		}
	case keys.PlanName:
		if !s.plans[ref.Name] {
			fix := "add it to plans in cupo.yaml"
			if len(s.plans) > 0 {
				fix += ", or: " + suggest(ref.Name, s.plans)
			}
			faults.Add(ref.Position, fmt.Sprintf("there is no plan %q", ref.Name), fix)
		}
	case keys.KeyLimit, keys.AccountLimit:
		var l *Limit
		switch l, faults = s.checkOverride(ref.Name, ref.Quota, ref.Position); {
		case l == nil:
		case ref.InAccount && l.sharedByAccount():
			faults.Add(ref.Position, fmt.Sprintf("%s is shared by the key's account, so the key can't override it", l.id), "set it on the account, under accounts")
		case ref.Excluded:
			faults.Add(ref.Position, fmt.Sprintf("the key may not use policy %q, so its number for %s has no effect", l.Policy, l.id), "add that policy to the key's policies, or remove the override")
		}
	}
	return faults
}
