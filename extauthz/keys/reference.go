package keys

import (
	"maps"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// A Reference is a place where a keys file names something in cupo.yaml.
type Reference struct {
	yamlfile.Position
	Kind  ReferenceKind
	Name  string // "pro", "api" or "api.key"
	Quota Quota  // of a limit

	InAccount bool // of a KeyLimit: the key has an account, whose limits it shares
	Excluded  bool // of a KeyLimit: the key's `policies` leave out the limit's policy
}

// ReferenceKind is what a Reference names.
type ReferenceKind uint8

// The kinds of Reference.
const (
	KeyLimit     ReferenceKind = iota // in a key's `limits`
	AccountLimit                      // in an account's `limits`
	PlanName                          // an account's `plan`
	PolicyName                        // in a key's `policies`
)

// References are the names for a check against cupo.yaml. Of those that
// differ only in their position, the first thousand are kept.
func (s *Set) References() []Reference { return s.references }

// References are the names in the backend's answer. They have no position.
func (r *Remote) References() []Reference {
	k := &r.key
	return append(k.references(&keyEntry{}), account{k.Plan, k.AccountLimits}.references(&accountEntry{})...)
}

// references are the names in the key's own fields. entry gives their positions.
func (k *Key) references(entry *keyEntry) (all []Reference) {
	if k.Limits == nil && k.Policies == nil { // most keys; sorting even no names allocates
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(k.Limits)) {
		policy, _, _ := strings.Cut(name, ".")
		all = append(all, Reference{
			Position: entry.Limits[name].Position, Kind: KeyLimit, Name: name, Quota: k.Limits[name],
			InAccount: k.Account != "", Excluded: k.Policies != nil && !slices.Contains(k.Policies, policy),
		})
	}
	for i, name := range k.Policies {
		reference := Reference{Kind: PolicyName, Name: name}
		if i < len(entry.Policies) {
			reference.Position = entry.Policies[i].Position
		}
		all = append(all, reference)
	}
	return all
}

// references are the names in an account's settings. entry gives their positions.
func (a account) references(entry *accountEntry) (all []Reference) {
	for _, name := range slices.Sorted(maps.Keys(a.limits)) {
		all = append(all, Reference{Position: entry.Limits[name].Position, Kind: AccountLimit, Name: name, Quota: a.limits[name]})
	}
	if a.plan != "" {
		all = append(all, Reference{Position: entry.Plan.Position, Kind: PlanName, Name: a.plan})
	}
	return all
}
