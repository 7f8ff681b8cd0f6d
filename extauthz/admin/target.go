package admin

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// A Target is a key or an account, by id.
type Target struct{ Key, Account string }

func (t Target) query() url.Values {
	query := url.Values{}
	if t.Key != "" {
		query.Set("key", t.Key)
	}
	if t.Account != "" {
		query.Set("account", t.Account)
	}
	return query
}

// targetOf reads a request's target. A misspelt parameter is refused, as
// leaving out a block's end would make it endless.
func targetOf(r *http.Request, allowed ...string) (Target, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return Target{}, errorf(http.StatusBadRequest, "%v", err)
	}
	for name, values := range query {
		if !slices.Contains(allowed, name) || len(values) > 1 || values[0] == "" {
			return Target{}, errorf(http.StatusBadRequest, "parameter %q is unknown, repeated or empty; this takes %s", name, strings.Join(allowed, ", "))
		}
	}
	t := Target{Key: query.Get("key"), Account: query.Get("account")}
	if t == (Target{}) {
		return t, errorf(http.StatusBadRequest, "name a target in the query, as in ?key=ID")
	}
	return t, nil
}

func (t Target) subject() counters.Subject {
	if t.Key != "" {
		return keys.Subject(t.Key)
	}
	return keys.AccountSubject(t.Account)
}

// find returns the target's key, or one key of its account; or nil.
func (t Target) find(directory keys.Directory) *keys.Key {
	if t.Key != "" {
		return directory.ByID(t.Key)
	}
	if found := directory.OfAccount(t.Account); len(found) > 0 {
		return found[0]
	}
	return nil
}

// checkUnknown is for a target that find has missed. It returns an error unless
// the lookup backend might know it, which can't be checked: it is asked by secret.
func (t Target) checkUnknown(ctx context.Context, directory keys.Directory) error {
	if key := keyWithSecret(ctx, t.Key, directory); key != nil {
		return errorf(http.StatusBadRequest, "that is a secret, not an id; its key's id is %q", key.ID)
	}
	switch {
	case directory.Lookup != nil:
		return nil
	case t.Key != "":
		return errorf(http.StatusNotFound, "there is no key with the id %q; cupo top and cupo keys list show ids", t.Key)
	}
	return errorf(http.StatusNotFound, "no key has the account %q; cupo top and cupo keys list show accounts", t.Account)
}

// keyWithSecret returns the key whose secret this is, or nil. A secret of the
// keys file is recognised after it has ended too, so that it stays out of the log.
func keyWithSecret(ctx context.Context, secret string, directory keys.Directory) *keys.Key {
	if directory.Set != nil {
		if key, _ := directory.Set.Find(keys.DigestOf(secret)); key != nil {
			return key
		}
	}
	key, _ := directory.Identify(ctx, secret, keys.Source{}, time.Now()) // nil with any error
	return key
}
