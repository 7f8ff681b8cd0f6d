// Package keys says who a secret belongs to: it loads keys.yaml, and lets that
// file override the answers of a lookup backend.
package keys

import (
	"maps"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
)

// A Key is one caller, with its account's settings. It must not be changed.
type Key struct {
	ID            string
	Account, Plan string    // "" if it has none
	Policies      []string  // the only ones that it may use; nil: all
	Expires       time.Time // zero: never
	Limits        Limits    // its own overrides, which come first
	AccountLimits Limits

	// A key with no account has an AccountSubject of its own.
	KeySubject, AccountSubject counters.Subject

	Revoked   bool
	HasSecret bool // in the file; an entry with none overrides a looked-up key
	LookedUp  bool // it came from the lookup backend
}

// Active reports whether the key is neither revoked nor expired.
func (k *Key) Active(now time.Time) bool {
	return !k.Revoked && (k.Expires.IsZero() || now.Before(k.Expires))
}

// Subject is the KeySubject of the key with this id.
func Subject(id string) counters.Subject { return counters.Bounded("key", id) }

// AccountSubject is the AccountSubject of every key of this account.
func AccountSubject(account string) counters.Subject { return counters.Bounded("account", account) }

// An account is the settings that its keys share.
type account struct {
	plan   string
	limits Limits
}

// setAccount fills in the account's settings and the key's two subjects.
func (k *Key) setAccount(a account) {
	k.Plan, k.AccountLimits = a.plan, a.limits
	k.KeySubject = Subject(k.ID)
	if k.Account == "" {
		k.AccountSubject = counters.Bounded("key-account", k.ID)
	} else {
		k.AccountSubject = AccountSubject(k.Account)
	}
	if k.LookedUp {
		k.KeySubject, k.AccountSubject = k.KeySubject.Numerous(), k.AccountSubject.Numerous()
	}
}

// overlay returns base with l's quotas added, or replacing those of the same name.
func (l Limits) overlay(base Limits) Limits {
	if len(l) == 0 {
		return base
	}
	both := Limits{}
	maps.Copy(both, base)
	maps.Copy(both, l)
	return both
}
