package keys

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// maxRepeats bounds the References that differ only in their position,
// so that an override on each of a million keys costs no memory.
const maxRepeats = 1000

// These bound the memory that MaxSize bytes of very short entries could take.
const (
	maxEntries  = 3_000_000
	maxSettings = 5_000_000 // limits and policies; a set of them that many keys share counts once
	maxErrors   = 10_000
)

const fixEmpty = `restore it, or write "keys: []" to have no keys`

var generations atomic.Uint64

// Parse makes one Set of the files. Its error is always [yamlfile.Errors].
func Parse(files ...*yamlfile.File) (*Set, error) { return Scan(files, func(yamlfile.Node) {}) }

// Scan is Parse, and calls visit with each part of the files: see [yamlfile.File.Parts].
func Scan(files []*yamlfile.File, visit func(part yamlfile.Node)) (*Set, error) {
	b := builder{
		set:       &Set{generation: generations.Add(1), accounts: map[string]account{}},
		accountAt: map[string]yamlfile.Position{},
		repeats:   map[Reference]repeats{},
		limits:    map[Digest]Limits{},
		policies:  map[Digest][]string{},
	}
	for _, file := range files {
		for part, err := range file.Parts() {
			if errs, ok := errors.AsType[yamlfile.Errors](err); ok {
				if errs[0].Problem == yamlfile.Empty {
					errs[0].Fix = fixEmpty
				}
				b.errs = append(b.errs, errs...)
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
			if len(b.errs) > maxErrors {
				return nil, b.errs.Err()
			}
		}
	}
	return b.finish()
}

// A builder collects a Set from the parts of its files.
type builder struct {
	set           *Set
	keyAt         []yamlfile.Position
	accountAt     map[string]yamlfile.Position
	repeats       map[Reference]repeats
	limits        map[Digest]Limits // see intern
	policies      map[Digest][]string
	settings      int                         // the items in limits and policies
	findingCounts [severities][severities]int // how many findings there are of each pair of severities
	errs          yamlfile.Errors
}

// repeats counts the References that differ only in their position.
type repeats struct {
	count int
	last  yamlfile.Position
}

func (b *builder) addPart(part yamlfile.Node) {
	var doc document
	errs := part.Decode(&doc)
	b.errs = append(b.errs, errs...)
	if fields, _ := part.Fields(); len(fields) == 0 && errs == nil {
		b.errs.Add(part.Position(), yamlfile.Empty, fixEmpty)
	}
	for i := range doc.Keys {
		if entry := &doc.Keys[i]; entry.ID != "" {
			b.addKey(entry)
		} else if errs == nil {
			b.errs.Add(entry.Position, "id: is empty", "name the key")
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
	key.Limits, key.Policies = intern(b, b.limits, key.Limits), intern(b, b.policies, key.Policies)
	if key.HasSecret = entry.SHA256 != nil; key.HasSecret {
		b.set.secrets = append(b.set.secrets, secret{digest: *entry.SHA256, key: index})
	}
	for _, old := range entry.Previous {
		b.set.secrets = append(b.set.secrets, secret{digest: old.SHA256, until: max(1, old.Until.Time.Unix()), key: index})
	}
	b.addReferences(key.references(entry))
	b.checkKey(entry)
	b.set.add(&key)
}

func (b *builder) addAccount(written string, entry accountEntry) {
	var name Name
	if err := name.UnmarshalText([]byte(written)); err != nil || name == "" {
		b.errs.Add(entry.Position, "not a usable name for an account", fmt.Sprintf("write 1 to %d bytes of plain text", maxName))
		return
	}
	if first, repeated := b.accountAt[string(name)]; repeated {
		b.errs.Add(entry.Position, fmt.Sprintf("account %q is already at %s", name, first.Place()), "keep one of the two")
		return
	}
	account := entry.account()
	account.limits = intern(b, b.limits, account.limits)
	b.accountAt[string(name)], b.set.accounts[string(name)] = entry.Position, account
	b.addReferences(account.references(&entry))
}

// intern returns the first value seen that equals this one, so that keys with equal
// settings hold one copy.
func intern[T Limits | []string](b *builder, seen map[Digest]T, value T) T {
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

func (b *builder) addReferences(references []Reference) {
	for _, reference := range references {
		unplaced := reference
		unplaced.Position = yamlfile.Position{}
		// Each use of an alias has the position of its anchor.
		if seen := b.repeats[unplaced]; seen.count < maxRepeats && seen.last != reference.Position {
			b.repeats[unplaced] = repeats{seen.count + 1, reference.Position}
			b.set.references = append(b.set.references, reference)
		}
	}
}

func (b *builder) finish() (*Set, error) {
	s := b.set
	s.index()
	for i := 1; i < len(s.byID); i++ {
		if first, second := s.byID[i-1], s.byID[i]; s.id(first) == s.id(second) {
			b.errs.Add(b.keyAt[second], fmt.Sprintf("duplicate id %q, already at %s", s.id(first), b.keyAt[first].Place()), "rename or remove one of the two")
		}
	}
	for i := 1; i < len(s.secrets); i++ {
		if first, second := &s.secrets[i-1], &s.secrets[i]; first.digest == second.digest && first.digest != (Digest{}) {
			problem := fmt.Sprintf("key %q has the same secret as %q at %s", s.id(second.key), s.id(first.key), b.keyAt[first.key].Place())
			b.errs.Add(b.keyAt[second.key], problem, "give each key a secret of its own")
		}
	}
	if err := b.errs.Err(); err != nil {
		return nil, err
	}
	s.linkAccounts(s.accounts)
	b.checkSecretsAsNames()
	b.checkAccounts()
	return s, nil
}
