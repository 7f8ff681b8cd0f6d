package keys

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

// ErrUnknown is the answer for a secret that is missing, unknown, expired or
// revoked. Callers must not be able to tell these apart.
var ErrUnknown = errors.New("unknown key")

// A Source is the network that a client's request came from. A Backend uses it
// to keep one client's made-up keys from using up the lookups of others.
type Source [16]byte

// A Query asks a Backend about one secret.
type Query struct {
	Secret string // valid only until Find returns
	Digest Digest // of Secret
	Source Source
	Time   time.Time
}

// A Backend knows the keys that are not in the file.
type Backend interface {
	// Find returns ErrUnknown if there is no such key, and another error if it can't tell.
	Find(context.Context, Query) (*Remote, error)
	// Cached returns the wanted keys among those that it has found, latest first.
	Cached(wanted func(*Remote) bool) []*Remote
}

// A Directory is every source of keys. Either may be nil.
type Directory struct {
	Set    *Set
	Lookup Backend
}

var noKeys Set

func (d Directory) file() *Set {
	if d.Set == nil {
		return &noKeys
	}
	return d.Set
}

// Identify returns the active key that has this secret. It asks the backend only
// if the file lacks the secret. Any error but ErrUnknown means that the secret
// could not be checked.
func (d Directory) Identify(ctx context.Context, secret string, source Source, now time.Time) (*Key, error) {
	if secret == "" {
		return nil, ErrUnknown
	}
	digest := DigestOf(secret)
	key, until := d.file().Find(digest)
	if key == nil && d.Lookup != nil {
		remote, err := d.Lookup.Find(ctx, Query{Secret: secret, Digest: digest, Source: source, Time: now})
		if err != nil {
			return nil, err
		}
		// The file's secret replaces the backend's, like any other field.
		if key = remote.mergedWith(d.file()); key.HasSecret {
			return nil, ErrUnknown
		}
	}
	if key == nil || !key.Active(now) || !until.IsZero() && !now.Before(until) {
		return nil, ErrUnknown
	}
	return key, nil
}

// ByID is the key with this id, active or not, in the file or among those
// lately looked up; or nil. It is for operators: it may scan the whole cache.
func (d Directory) ByID(id string) *Key { return d.ByIDs([]string{id})[id] }

// ByIDs is what ByID finds of these ids, for one scan of the cache.
func (d Directory) ByIDs(ids []string) map[string]*Key {
	found, wanted := map[string]*Key{}, map[string]bool{}
	for _, id := range ids {
		key := d.file().ByID(id)
		if key != nil {
			found[id] = key
		}
		if key == nil || !key.HasSecret {
			wanted[id] = true
		}
	}
	if d.Lookup != nil && len(wanted) > 0 {
		for _, remote := range slices.Backward(d.Lookup.Cached(func(r *Remote) bool { return wanted[r.key.ID] })) {
			found[remote.key.ID] = remote.mergedWith(d.file())
		}
	}
	return found
}

// Assume returns the key as if the backend had answered with only this id and
// account. It serves an operator who asks about a key that is not cached here.
func (d Directory) Assume(id, accountName string) *Key {
	remote := &Remote{key: Key{ID: id, Account: accountName, LookedUp: true}}
	remote.key.setAccount(account{})
	return remote.mergedWith(d.file())
}

// OfAccount returns the keys of an account that ByID would find, by id. It scans them all.
func (d Directory) OfAccount(account string) []*Key {
	if account == "" {
		return nil
	}
	var found []*Key
	if d.Lookup != nil {
		for _, remote := range d.Lookup.Cached(func(r *Remote) bool { return r.mergedWith(d.file()).Account == account }) {
			if key := remote.mergedWith(d.file()); !key.HasSecret {
				found = append(found, key)
			}
		}
	}
	for i := range int32(d.file().Len()) {
		if _, its := d.file().namesOf(i); its == account {
			found = append(found, d.file().key(i))
		}
	}
	slices.SortStableFunc(found, func(a, b *Key) int { return strings.Compare(a.ID, b.ID) })
	return slices.CompactFunc(found, func(a, b *Key) bool { return a.ID == b.ID })
}
