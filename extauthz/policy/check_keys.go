package policy

import (
	"fmt"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

// CheckKeys finds what the keys name that s lacks or forbids. None of it stops
// the keys from being served: an override at fault has no effect, unless it is
// only too small for some cost, which then gets a 403.
func (s *Set) CheckKeys(set *keys.Set) (faults yamlfile.Faults) {
	for _, ref := range set.References() {
		switch ref.Kind {
		case keys.PolicyName:
			if s.byName[ref.Name] == nil {
				faults = append(faults, s.noSuchPolicy(ref.Name, ref.Position))
			}
		case keys.PlanName:
			if !s.plans[ref.Name] {
				faults.Add(ref.Position, fmt.Sprintf("there is no plan %q", ref.Name), "add it to plans in cupo.yaml, or: "+suggest(ref.Name, s.plans))
			}
		case keys.KeyLimit, keys.AccountLimit:
			l, more := s.checkOverride(ref.Name, ref.Quota, ref.Position)
			faults = append(faults, more...)
			if l != nil && ref.InAccount && l.sharedByAccount() {
				faults.Add(ref.Position, fmt.Sprintf("%s is shared by the key's account, so the key can't override it", l.id), "set it on the account, under accounts")
			}
		}
	}
	return faults
}
