package keys

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// A Remote is a key as a Backend gave it.
type Remote struct {
	key    Key
	merged atomic.Pointer[merged] // caches the result of mergedWith for the latest Set
}

type merged struct {
	generation uint64
	key        *Key
}

type reply struct {
	keyEntry
	AccountSettings accountEntry `yaml:"account_settings"`
}

// ParseRemote reads a backend's reply about the secret with this digest. It is
// as strict as a file: ignoring "disabled": true would let a disabled key in.
func ParseRemote(body []byte, digest Digest) (*Remote, error) {
	if !json.Valid(body) {
		return nil, errors.New("the reply is not JSON")
	}
	var r reply
	if err := yamlfile.Unmarshal(yamlfile.New("reply", body), &r); err != nil {
		return nil, err
	}
	if r.ID == "" {
		return nil, errors.New("the reply's id is empty")
	}
	remote := &Remote{key: r.key()}
	if r.SHA256 != nil && *r.SHA256 != digest {
		i := slices.IndexFunc(r.Previous, func(old previousEntry) bool { return old.SHA256 == digest })
		if i < 0 {
			return nil, errors.New("the reply's sha256 is not the one that was asked about")
		}
		if until := r.Previous[i].Until.Time; remote.key.Active(until) {
			remote.key.Expires, remote.key.Revoked = until, until.IsZero()
		}
	}
	remote.key.LookedUp = true
	remote.key.setAccount(r.AccountSettings.account())
	return remote, nil
}

// ID is the id that the backend gave.
func (r *Remote) ID() string { return r.key.ID }

// ExposesSecret reports whether the key's id, account or plan is the secret with this
// digest. Those go into headers and logs.
func (r *Remote) ExposesSecret(digest Digest) bool {
	return slices.ContainsFunc([]string{r.key.ID, r.key.Account, r.key.Plan}, func(name string) bool { return DigestOf(name) == digest })
}

// mergedWith returns the key, overridden by the file's entries for it and its account.
func (r *Remote) mergedWith(file *Set) *Key {
	m := r.merged.Load()
	if m == nil || m.generation != file.generation {
		m = &merged{generation: file.generation, key: r.merge(file)}
		r.merged.Store(m)
	}
	return m.key
}

func (r *Remote) merge(file *Set) *Key {
	entry := file.ByID(r.key.ID)
	if _, hasAccount := file.accounts[r.key.Account]; entry == nil && !hasAccount {
		return &r.key
	}
	key, shared := r.key, account{plan: r.key.Plan, limits: r.key.AccountLimits}
	if entry != nil {
		if entry.Account != "" && entry.Account != key.Account {
			key.Account, shared = entry.Account, account{} // the backend's settings were another account's
		}
		if entry.Policies != nil {
			key.Policies = entry.Policies
		}
		if !entry.Expires.IsZero() {
			key.Expires = entry.Expires
		}
		key.Limits = entry.Limits.overlay(key.Limits)
		key.Revoked, key.HasSecret = key.Revoked || entry.Revoked, entry.HasSecret
	}
	own := file.accounts[key.Account]
	key.setAccount(account{plan: cmp.Or(own.plan, shared.plan), limits: own.limits.overlay(shared.limits)})
	return &key
}
