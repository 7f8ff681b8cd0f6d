// Package policy says, for each request, which policy applies, which limits it
// meets and what it costs. Package config builds its types from cupo.yaml, and
// nothing changes them after that.
package policy

import (
	"slices"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/template"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// A Set is the policies of one cupo.yaml, with the settings that they share.
type Set struct {
	Policies []*Policy // in the file's order
	ByName   map[string]*Policy
	Matched  []*Policy // those with a match, highest priority first
	Default  *Policy   // nil if the file names none

	Proxies        Proxies
	EncodedSlashes paths.EncodedSlashes
	AllowPreflight bool
	// ReadsPaths and ReadsHosts say whether any setting looks at them. If none does, they are not parsed.
	ReadsPaths, ReadsHosts bool
}

// NeedsKeys reports whether any policy asks for an API key.
func (s *Set) NeedsKeys() bool {
	return slices.ContainsFunc(s.Policies, func(p *Policy) bool { return p.NeedsKey })
}

// A Policy is a way to identify callers, their limits, and how to tell them.
type Policy struct {
	Name         string
	NeedsKey     bool
	Shadow       bool
	OnStoreError OnStoreError
	// Anonymous, if not nil, takes this policy's requests that have no key.
	Anonymous *Policy
	Limits    []*Limit
	Style     Style

	Match    Match
	Priority int
	KeyFrom  []KeySource
	StripKey bool

	// Layout stands for the choice of items that [Policy.AssignOwners] made, and
	// otherLayout for the one that it did not.
	Layout, otherLayout counters.Subject
}

// Admits reports whether key may be used under p.
func (p *Policy) Admits(key *keys.Key) bool {
	return key.Policies == nil || slices.Contains(key.Policies, p.Name)
}

// OnStoreError says what becomes of a request while memcached is unreachable.
type OnStoreError string

// The values of on_store_error.
const (
	CountLocally OnStoreError = "local"
	Allow        OnStoreError = "allow"
	Deny         OnStoreError = "deny"
)

// Fallback is what to ask of the limiter under this setting.
func (r OnStoreError) Fallback() counters.Fallback {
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
