package keys

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

// maxAlike bounds the References kept of one name, so that an override on each
// of a million keys costs no memory.
const maxAlike = 1000

// These bound the memory that MaxSize bytes of very short entries could take.
const (
	maxEntries = 3_000_000
	maxFaults  = 10_000
)

const fixEmpty = `restore it, or write "keys: []" to have no keys`

var generations atomic.Uint64

// Parse makes one Set of the files. Its error is always [yamlfile.Faults].
func Parse(files ...*yamlfile.File) (*Set, error) { return Scan(files, func(yamlfile.Node) {}) }

// Scan is Parse, showing visit each part of the files as it goes by.
func Scan(files []*yamlfile.File, visit func(part yamlfile.Node)) (*Set, error) {
	b := builder{
		set:       &Set{generation: generations.Add(1), accounts: map[string]account{}},
		accountAt: map[string]yamlfile.Position{},
		alike:     map[Reference]int{},
		limits:    map[string]Limits{},
	}
	for _, file := range files {
		for part, err := range file.Parts() {
			if faults, ok := errors.AsType[yamlfile.Faults](err); ok {
				if faults[0].Problem == yamlfile.Empty {
					faults[0].Fix = fixEmpty
				}
				b.faults = append(b.faults, faults...)
				break
			}
			b.addPart(part)
			visit(part)
			if b.set.Len()+len(b.set.accounts) > maxEntries {
				return nil, yamlfile.Faults{{File: file.Name(), Problem: fmt.Sprintf("more than %d keys and accounts", maxEntries), Fix: "keep them in a database, and use lookup"}}
			}
			if len(b.faults) > maxFaults {
				return nil, b.faults.Err()
			}
		}
	}
	return b.finish()
}

type builder struct {
	set       *Set
	keyAt     []yamlfile.Position
	accountAt map[string]yamlfile.Position
	alike     map[Reference]int
	limits    map[string]Limits // so that keys with equal overrides share them
	faults    yamlfile.Faults
}

func (b *builder) addPart(part yamlfile.Node) {
	var doc document
	faults := part.Decode(&doc)
	b.faults = append(b.faults, faults...)
	if fields, _ := part.Fields(); len(fields) == 0 && faults == nil {
		b.faults.Add(part.Position(), yamlfile.Empty, fixEmpty)
	}
	for i := range doc.Keys {
		if entry := &doc.Keys[i]; entry.ID != "" {
			b.addKey(entry)
		} else if faults == nil {
			b.faults.Add(entry.Position, "id: is empty", "name the key")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(doc.Accounts)) {
		b.addAccount(name, doc.Accounts[name])
	}
}

func (b *builder) addKey(entry *keyEntry) {
	index := int32(len(b.keyAt))
	b.keyAt = append(b.keyAt, entry.Position)
	key := entry.key()
	key.Limits = b.shared(key.Limits)
	if key.HasSecret = entry.SHA256 != nil; key.HasSecret {
		b.set.secrets = append(b.set.secrets, secret{digest: *entry.SHA256, key: index})
	}
	for _, old := range entry.Previous {
		b.set.secrets = append(b.set.secrets, secret{digest: old.SHA256, until: max(1, old.Until.Time.Unix()), key: index})
	}
	b.referToLimits(Reference{Kind: KeyLimit, InAccount: key.Account != ""}, entry.Limits)
	for _, policy := range entry.Policies {
		b.refer(policy.Position, Reference{Kind: PolicyName, Name: policy.Value})
	}
	b.set.add(&key)
}

func (b *builder) addAccount(written string, entry accountEntry) {
	var name Name
	if err := name.UnmarshalText([]byte(written)); err != nil || name == "" {
		b.faults.Add(entry.Position, "not a usable name for an account", fmt.Sprintf("write 1 to %d bytes of plain text", maxName))
		return
	}
	if first, repeated := b.accountAt[string(name)]; repeated {
		b.faults.Add(entry.Position, fmt.Sprintf("account %q is already at %s", name, first.Place()), "keep one of the two")
		return
	}
	account := entry.account()
	account.limits = b.shared(account.limits)
	b.accountAt[string(name)], b.set.accounts[string(name)] = entry.Position, account
	b.referToLimits(Reference{Kind: AccountLimit}, entry.Limits)
	if account.plan != "" {
		b.refer(entry.Plan.Position, Reference{Kind: PlanName, Name: account.plan})
	}
}

func (b *builder) shared(limits Limits) Limits {
	if limits == nil {
		return nil
	}
	text := fmt.Sprintf("%q", limits) // in the order of the names
	if _, seen := b.limits[text]; !seen {
		b.limits[text] = limits
	}
	return b.limits[text]
}

func (b *builder) referToLimits(reference Reference, limits limitsEntry) {
	if len(limits) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		reference.Name, reference.Quota = name, limits[name].Value
		b.refer(limits[name].Position, reference)
	}
}

func (b *builder) refer(at yamlfile.Position, reference Reference) {
	if b.alike[reference]++; b.alike[reference] <= maxAlike {
		reference.Position = at
		b.set.references = append(b.set.references, reference)
	}
}

func (b *builder) finish() (*Set, error) {
	s := b.set
	s.index()
	for i := 1; i < len(s.byID); i++ {
		if first, second := s.byID[i-1], s.byID[i]; s.id(first) == s.id(second) {
			b.faults.Add(b.keyAt[second], fmt.Sprintf("duplicate id %q, already at %s", s.id(first), b.keyAt[first].Place()), "rename or remove one of the two")
		}
	}
	for i := 1; i < len(s.secrets); i++ {
		if first, second := &s.secrets[i-1], &s.secrets[i]; first.digest == second.digest && first.digest != (Digest{}) {
			problem := fmt.Sprintf("key %q has the same secret as %q at %s", s.id(second.key), s.id(first.key), b.keyAt[first.key].Place())
			b.faults.Add(b.keyAt[second.key], problem, "give each key a secret of its own")
		}
	}
	if err := b.faults.Err(); err != nil {
		return nil, err
	}
	s.join(s.accounts)
	return s, nil
}
