package edit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// ErrNoSuchKey is for an id that has no entry.
var ErrNoSuchKey = errors.New("no key has the id")

var errSecretAsID = errors.New("a secret stands where an id or an account belongs; write a name, as headers and logs show it")

// A NewKey is an entry to add. Only ID and Digest are needed.
type NewKey struct {
	yamlfile.Position // of the row that it was imported from
	ID, Account       string
	Digest            keys.Digest
	Policies          []string
	Expires           keys.Timestamp
	LooksHashed       bool // its secret is 64 hex digits, as a digest would be
}

func text(name, value string) yamlfile.Pair {
	return yamlfile.Pair{Name: name, Value: yamlfile.Text(value)}
}

func identity(id, account string) yamlfile.Pairs {
	if account == "" {
		return yamlfile.Pairs{text("id", id)}
	}
	return yamlfile.Pairs{text("id", id), text("account", account)}
}

func (k *NewKey) entry() yamlfile.Pairs {
	entry := append(identity(k.ID, k.Account), text("sha256", k.Digest.String()))
	if k.Policies != nil {
		var policies yamlfile.Values
		for _, policy := range k.Policies {
			policies = append(policies, yamlfile.Text(policy))
		}
		entry = append(entry, yamlfile.Pair{Name: "policies", Value: policies})
	}
	if !k.Expires.Time.IsZero() {
		entry = append(entry, text("expires", k.Expires.String()))
	}
	return entry
}

// isIn reports whether the set has this key, with this as its current secret.
func (k *NewKey) isIn(set *keys.Set) bool {
	key, until := set.Find(k.Digest)
	return key != nil && until.IsZero() && key.ID == k.ID && key.Account == k.Account && !key.Revoked
}

// Add adds all of the keys or none, and makes the file if there is none. It
// skips a key that is there already with the same secret and account.
func Add(path string, all ...NewKey) (added int, err error) {
	t, err := begin(path, "", true)
	if err != nil {
		return 0, err
	}
	defer t.unlock()
	var (
		entries []yamlfile.Pairs
		errs    yamlfile.Errors
	)
	for i := range all {
		k := &all[i]
		at := k.Position
		if at.File == "" {
			at.File = path
		}
		sameID := t.before.ByID(k.ID)
		switch sameSecret, _ := t.before.Find(k.Digest); {
		case k.isIn(t.before):
		case t.before.IsSecret(k.ID) || t.before.IsSecret(k.Account):
			errs.Add(at, errSecretAsID.Error(), "")
		case sameID != nil && sameID.Revoked:
			errs.Add(at, fmt.Sprintf("key %q was revoked", k.ID), "choose another id")
		case sameID != nil:
			errs.Add(at, fmt.Sprintf("key %q already exists", k.ID), "choose another id, or give it a new secret with cupo keys rotate")
		case sameSecret != nil:
			errs.Add(at, fmt.Sprintf("key %q has the same secret as %q", k.ID, sameSecret.ID), "give each key a secret of its own")
		default:
			entries = append(entries, k.entry())
		}
	}
	if errs != nil || entries == nil {
		return 0, errs.Err()
	}
	return len(entries), t.commit(t.add(entries...), "", func(after *keys.Set) bool {
		return !slices.ContainsFunc(all, func(k NewKey) bool { return !k.isIn(after) })
	})
}

// Revoke removes a key's hashes and marks it revoked. With lookedUp, it adds an
// entry for an id that has none.
func Revoke(path, id string, lookedUp bool) error {
	t, _, err := beginWithKey(path, id, lookedUp)
	if err != nil {
		return err
	}
	defer t.unlock()
	var editor *yamlfile.Editor
	if revoked := yamlfile.Literal("true"); t.entry.Kind() == yamlfile.Null {
		editor = t.add(yamlfile.Pairs{text("id", id), {Name: "revoked", Value: revoked}})
	} else {
		editor = t.entry.Edit()
		editor.Set(revoked, "revoked")
		editor.Set(nil, "sha256")
		editor.Set(nil, "previous")
	}
	return t.commit(editor, id, func(after *keys.Set) bool {
		key := after.ByID(id)
		return key != nil && key.Revoked
	})
}

// Rotate gives a key a new secret. Every earlier one stops working once the
// overlap has passed, if it was not due to stop sooner.
func Rotate(path, id string, digest keys.Digest, overlap time.Duration) (until time.Time, err error) {
	t, key, err := beginWithKey(path, id, false)
	if err != nil {
		return until, err
	}
	defer t.unlock()
	now := time.Now()
	switch {
	case key.Revoked:
		return until, fmt.Errorf("key %q was revoked; add a key with another id", id)
	case !key.HasSecret:
		return until, fmt.Errorf("key %q has no sha256 in %s; rotate a looked-up key in its backend", id, path)
	case !key.Active(now):
		return until, fmt.Errorf("key %q has expired, so a new secret would not work; change its expires first", id)
	}
	if until = now; overlap > 0 {
		until = now.Add(overlap + time.Second - 1).Truncate(time.Second) // the file has whole seconds
	}
	var previous yamlfile.Values
	ends := map[keys.Digest]time.Time{}
	for _, holder := range append([]yamlfile.Node{t.entry}, t.entry.Field("previous").Items()...) {
		var old keys.Digest
		if err := holder.Field("sha256").Decode(&old).Err(); err != nil {
			return until, err
		}
		_, end := t.before.Find(old)
		if end.IsZero() || end.After(until) {
			end = until
		}
		if ends[old] = end; end.After(now) {
			previous = append(previous, yamlfile.Pairs{text("sha256", old.String()), text("until", keys.Timestamp{Time: end}.String())})
		}
	}
	editor := t.entry.Edit()
	editor.Set(yamlfile.Text(digest.String()), "sha256")
	if previous == nil {
		editor.Set(nil, "previous")
	} else {
		editor.Set(previous, "previous")
	}
	return until, t.commit(editor, id, func(after *keys.Set) bool {
		for old, end := range ends {
			if holder, at := after.Find(old); (holder != nil) != end.After(now) || holder != nil && !at.Equal(end) {
				return false
			}
		}
		return (&NewKey{ID: id, Account: key.Account, Digest: digest}).isIn(after)
	})
}

// A LimitChange is what Limit does to one key.
type LimitChange struct {
	ID       string
	LookedUp bool // add an entry if the id has none
	Set      keys.Limits
	Unset    []string
	// Check is shown a Set with only this key and only the new limits, so that
	// a mistake elsewhere in the file does not stand in the way.
	Check func(*keys.Set) yamlfile.Errors
}

// Limit changes a key's overrides.
func Limit(path string, change LimitChange) error {
	t, key, err := beginWithKey(path, change.ID, change.LookedUp)
	if err != nil {
		return err
	}
	defer t.unlock()
	if key.Revoked {
		return fmt.Errorf("key %q was revoked, so its limits have no effect", key.ID)
	}
	want := keys.Limits{}
	maps.Copy(want, key.Limits)
	for _, name := range change.Unset {
		if _, found := want[name]; !found {
			return fmt.Errorf("key %q has no override of %s", key.ID, yamlfile.Mask(name))
		}
		delete(want, name)
	}
	maps.Copy(want, change.Set)
	var limits yamlfile.Pairs
	for _, name := range slices.Sorted(maps.Keys(change.Set)) {
		if policy, _, named := strings.Cut(name, "."); named && key.Policies != nil && !slices.Contains(key.Policies, policy) {
			return fmt.Errorf("key %q may not use policy %q, so the override would have no effect; add it to the key's policies first", key.ID, yamlfile.Mask(policy))
		}
		limits = append(limits, yamlfile.Pair{Name: name, Value: change.Set[name].Value()})
	}
	changed := append(identity(key.ID, key.Account), yamlfile.Pair{Name: "limits", Value: limits})
	if err := check(changed, change.Check); err != nil {
		return err
	}
	var editor *yamlfile.Editor
	if t.entry.Kind() == yamlfile.Null {
		editor = t.add(changed)
	} else {
		editor = t.entry.Edit()
		for _, limit := range limits {
			editor.Set(limit.Value, "limits", limit.Name)
		}
		for _, name := range change.Unset {
			editor.Set(nil, "limits", name)
		}
	}
	return t.commit(editor, key.ID, func(after *keys.Set) bool {
		got := after.ByID(key.ID)
		return got != nil && maps.Equal(got.Limits, want) && got.HasSecret == key.HasSecret
	})
}

// check runs against on a Set that holds only this entry.
func check(entry yamlfile.Pairs, against func(*keys.Set) yamlfile.Errors) error {
	set, err := keys.Parse(yamlfile.New("", []byte("keys: ["+yamlfile.Inline(entry)+"]")))
	if err != nil {
		return err
	}
	return against(set).Err()
}
