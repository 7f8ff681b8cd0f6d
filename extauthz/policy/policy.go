// Package policy reads cupo.yaml, and says for each request which policy
// applies, which limits it meets and what it costs.
package policy

import (
	"slices"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/template"
	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

// A Set is one cupo.yaml, checked and compiled. Nothing in it ever changes.
type Set struct {
	// Lookup is nil if the file has no lookup.
	Lookup *lookup.Config
	// TokenFile is where Lookup's token was read from, or "".
	TokenFile string
	// Default is nil if the file names none.
	Default *Policy
	// Warnings are settings that do not do what they seem to. `cupo check` fails
	// on them. `cupo serve` logs them and carries on, as earlier releases served
	// such files, and an upgrade must not take an API down.
	Warnings yamlfile.Faults
	// Notes point out settings that are valid, but easy to make too generous.
	Notes yamlfile.Faults

	policies       []*Policy // in the file's order
	byName         map[string]*Policy
	matched        []*Policy         // those with a match, highest priority first
	limits         map[string]*Limit // by POLICY.LIMIT
	plans          map[string]bool
	proxies        proxies
	encodedSlashes paths.EncodedSlashes
	allowPreflight bool
	readsPaths     bool // some match lists paths
	readsHosts     bool // some match lists hosts, or some limit counts by host
}

// Policies lists the policies in the file's order.
func (s *Set) Policies() []*Policy { return slices.Clone(s.policies) }

// NeedsKeys reports whether any policy asks for an API key.
func (s *Set) NeedsKeys() bool {
	return slices.ContainsFunc(s.policies, func(p *Policy) bool { return p.NeedsKey })
}

// A Policy is a way to identify callers, their limits, and how to tell them.
type Policy struct {
	Name         string
	NeedsKey     bool
	Shadow       bool
	OnStoreError StoreRule
	// Anonymous, if not nil, takes this policy's requests that have no key.
	Anonymous *Policy
	Limits    []*Limit
	Style     Style

	match    match
	priority int
	keyFrom  []keySource
	stripKey bool
}

// Admits reports whether key may be used under p.
func (p *Policy) Admits(key *keys.Key) bool {
	return key.Policies == nil || slices.Contains(key.Policies, p.Name)
}

// A StoreRule says what becomes of a request while memcached is unreachable.
type StoreRule string

// The values of on_store_error.
const (
	CountLocally StoreRule = "local"
	Allow        StoreRule = "allow"
	Deny         StoreRule = "deny"
)

// Fallback is what to ask of the limiter under this rule.
func (r StoreRule) Fallback() counters.Fallback {
	if r == CountLocally {
		return counters.CountLocally
	}
	return counters.Fail
}

// A Style is how a policy's replies look.
type Style struct {
	Dialects     Dialects
	ExtraHeaders []ExtraHeader
	// Tightest has an allowed reply describe the limit with the least left,
	// rather than the first.
	Tightest bool
	// Challenge is the value of WWW-Authenticate. The other two replace it for a
	// bearer token, on a 401 and on a 403, to give the error codes of RFC 6750.
	Challenge, InvalidToken, InsufficientScope string

	Rejected, Unauthorized, Forbidden template.JSON
}

// Dialects are the families of rate-limit headers to send.
type Dialects struct{ RateLimit, Policy, IETF, XRateLimit bool }

// An ExtraHeader goes out with the rate-limit headers.
type ExtraHeader struct {
	Name  string
	Value template.Text
}
