package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
)

const (
	warnAssumed   = "this replica has not looked this up, so the limits leave out any plan or override that the backend gives"
	warnStoreDown = "memcached is unreachable, so these are the counts as this replica last saw them"
)

func (s *server) usage(r *http.Request) (Usage, error) {
	t, err := targetOf(r, "key", "account")
	if err != nil {
		return Usage{}, err
	}
	policies, directory := s.Current()
	key := t.find(directory)
	if key == nil {
		if err := t.checkUnknown(r.Context(), directory); err != nil {
			return Usage{}, err
		}
	}
	assumed := key == nil || isBareOverride(key, directory)
	if assumed {
		key = directory.Assume(t.Key, t.Account)
	}
	if t.Account != "" && t.Account != key.Account {
		return Usage{}, errorf(http.StatusBadRequest, "key %q is not of the account %q; leave out the account", t.Key, t.Account)
	}

	controls := s.Limiter.Controls()
	charges := policies.Usage(key, controls)
	if t.Key == "" {
		charges = policies.AccountUsage(key, controls)
	}
	usage := Usage{Key: t.Key, Account: key.Account}
	usage.BlockedUntil, usage.Blocked = controls.BlockedUntil(t.subject(), s.Limiter.Now())
	var warnings []string
	usage.Limits, err = s.read(r.Context(), charges, counters.Fail)
	if errors.Is(err, counters.ErrUnavailable) {
		warnings = append(warnings, warnStoreDown)
		usage.Limits, err = s.read(r.Context(), charges, counters.CountLocally)
	}
	if err != nil {
		return Usage{}, err
	}

	if assumed {
		// Zeros would look the same for a mistyped id or the wrong account.
		if !usage.Blocked && !hasOwnCount(t, charges) {
			return Usage{}, errorf(http.StatusNotFound, "this replica has not looked that id up, and finds no count for it; "+
				"check the id, ask a replica that has its traffic, or give a key's account too with --account")
		}
		usage.Limits = slices.DeleteFunc(usage.Limits, func(q Quota) bool { return q.Used == 0 })
		warnings = append(warnings, warnAssumed)
	}
	usage.Warning = strings.Join(warnings, "; ")
	return usage, nil
}

// isBareOverride reports whether key is the file's override of a looked-up key
// that this replica has not cached.
func isBareOverride(key *keys.Key, directory keys.Directory) bool {
	return directory.Lookup != nil && !key.LookedUp && !key.HasSecret && !key.Revoked
}

// hasOwnCount reports whether the charges, once read, show that t exists.
func hasOwnCount(t Target, charges *policy.Charges) bool {
	for i, charge := range charges.List {
		if charge.Result.Used > 0 && (t.Key == "" || t.Account == "" || slices.Contains(charges.Limits[i].PerNames(), "key")) {
			return true
		}
	}
	return false
}

// read returns the state of each counter. The charges must cost nothing.
func (s *server) read(ctx context.Context, charges *policy.Charges, fallback counters.Fallback) ([]Quota, error) {
	if _, err := s.Limiter.Take(ctx, charges.List, fallback); err != nil {
		return nil, err
	}
	quotas := []Quota{}
	for i, charge := range charges.List {
		limit, result := charges.Limits[i], charge.Result
		quotas = append(quotas, Quota{
			Policy: limit.Policy, Name: limit.Name, Shadow: limit.Shadow,
			Limit: charge.Capacity(), Used: result.Used, Remaining: result.Remaining,
			Reset: reply.WholeSeconds(result.Wait),
		})
	}
	for _, limit := range charges.Forbidden {
		quotas = append(quotas, Quota{Policy: limit.Policy, Name: limit.Name, Shadow: limit.Shadow})
	}
	return quotas, nil
}
