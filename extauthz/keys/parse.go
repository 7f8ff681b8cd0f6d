package keys

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// maxAlike bounds the References kept of one name, so that an override on each
// of a million keys costs no memory.
const maxAlike = 1000

// These bound the memory that MaxSize bytes of very short entries could take.
const (
	maxEntries  = 3_000_000
	maxSettings = 5_000_000 // limits and policies, where keys that have just the same count once
	maxFaults   = 10_000
)

const fixEmpty = `restore it, or write "keys: []" to have no keys`

var generations atomic.Uint64

// Parse makes one Set of the files. Its error is always [yamlfile.Errors].
func Parse(files ...*yamlfile.File) (*Set, error) { return Scan(files, func(yamlfile.Node) {}) }

// Scan is Parse, showing visit each part of the files as it goes by.
func Scan(files []*yamlfile.File, visit func(part yamlfile.Node)) (*Set, error) {
	b := builder{
		set:       &Set{generation: generations.Add(1), accounts: map[string]account{}},
		accountAt: map[string]yamlfile.Position{},
		alike:     map[Reference]sightings{},
		limits:    map[Digest]Limits{},
		policies:  map[Digest][]string{},
	}
	for _, file := range files {
		for part, err := range file.Parts() {
			if faults, ok := errors.AsType[yamlfile.Errors](err); ok {
				if faults[0].Problem == yamlfile.Empty {
					faults[0].Fix = fixEmpty
				}
				b.faults = append(b.faults, faults...)
				break
			}
			b.addPart(part)
			visit(part)
			if b.set.Len()+len(b.set.accounts) > maxEntries {
				return nil, yamlfile.Errors{{File: file.Name(), Problem: fmt.Sprintf("more than %d keys and accounts", maxEntries), Fix: "keep them in a database, and use lookup"}}
			}
			if b.settings > maxSettings {
				return nil, yamlfile.Errors{{File: file.Name(), Problem: fmt.Sprintf("more than %d limits and policies in keys that differ", maxSettings), Fix: "put what keys have in common in a plan"}}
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
	alike     map[Reference]sightings
	limits    map[Digest]Limits // see shared
	policies  map[Digest][]string
	settings  int                 // the items in limits and policies
	doubted   [levels][levels]int // how many doubts there are of each kind
	faults    yamlfile.Errors
}

// sightings are the References that are alike but for their position.
type sightings struct {
	count int
	last  yamlfile.Position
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
	key.Limits, key.Policies = shared(b, b.limits, key.Limits), shared(b, b.policies, key.Policies)
	if key.HasSecret = entry.SHA256 != nil; key.HasSecret {
		b.set.secrets = append(b.set.secrets, secret{digest: *entry.SHA256, key: index})
	}
	for _, old := range entry.Previous {
		b.set.secrets = append(b.set.secrets, secret{digest: old.SHA256, until: max(1, old.Until.Time.Unix()), key: index})
	}
	b.refer(key.references(entry))
	b.doubtKey(entry)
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
	account.limits = shared(b, b.limits, account.limits)
	b.accountAt[string(name)], b.set.accounts[string(name)] = entry.Position, account
	b.refer(account.references(&entry))
}

// shared is the first value seen that equals this one, so that keys with equal
// settings hold one copy.
func shared[T Limits | []string](b *builder, seen map[Digest]T, value T) T {
	if value == nil {
		return nil
	}
	contents := DigestOf(fmt.Sprintf("%q", value)) // a map prints in the order of its names
	if _, found := seen[contents]; !found {
		seen[contents] = value
		b.settings += len(value)
	}
	return seen[contents]
}

func (b *builder) refer(references []Reference) {
	for _, reference := range references {
		anywhere := reference
		anywhere.Position = yamlfile.Position{}
		// Each use of an alias has the position of its anchor.
		if seen := b.alike[anywhere]; seen.count < maxAlike && seen.last != reference.Position {
			b.alike[anywhere] = sightings{seen.count + 1, reference.Position}
			b.set.references = append(b.set.references, reference)
		}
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
	b.doubtSecretsAsNames()
	b.doubtAccounts()
	return s, nil
}
