package extauthz

import "net/http"

// An Outcome is what became of a request, and why. The zero Outcome refuses.
type Outcome uint8

// The outcomes.
const (
	Internal     Outcome = iota // a bug in cupo
	NoPolicy                    // the route names an unknown policy, or none applies
	LookupFailed                // the key could not be checked
	StoreDown                   // memcached is unreachable, under on_store_error: deny
	Contended                   // other replicas' writes got in first until the deadline
	Overloaded                  // the request was shed
	Expired                     // Envoy had given up on it
	Invalid                     // its path or host is ambiguous, or the call is malformed
	Unauthorized                // its key is missing, unknown, expired, blocked or revoked
	Forbidden                   // its key may not use the policy, or it could never fit a limit
	Limited                     // a limit is spent
	Allowed

	// NumOutcomes is how many outcomes there are.
	NumOutcomes
)

var outcomes = [NumOutcomes]struct {
	status int
	name   string
}{
	Internal:     {http.StatusInternalServerError, "internal"},
	NoPolicy:     {http.StatusInternalServerError, "no_policy"},
	LookupFailed: {http.StatusServiceUnavailable, "lookup"},
	StoreDown:    {http.StatusServiceUnavailable, "store"},
	Contended:    {http.StatusServiceUnavailable, "contended"},
	Overloaded:   {http.StatusServiceUnavailable, "overloaded"},
	Expired:      {http.StatusServiceUnavailable, "expired"},
	Invalid:      {http.StatusBadRequest, "invalid"},
	Unauthorized: {http.StatusUnauthorized, "unauthorized"},
	Forbidden:    {http.StatusForbidden, "forbidden"},
	Limited:      {http.StatusTooManyRequests, "limited"},
	Allowed:      {http.StatusOK, "allowed"},
}

// Status is the HTTP status for this outcome, and 200 if the request goes on to the upstream.
func (o Outcome) Status() int { return outcomes[o].status }

// IsError reports whether cupo failed to decide the request.
func (o Outcome) IsError() bool { return o.Status() >= http.StatusInternalServerError }

// String is the outcome's name. That of an error is its cause in metrics and traces.
func (o Outcome) String() string { return outcomes[o].name }

// Verdict is the name that headers, logs and metrics give: all errors are "error".
func (o Outcome) Verdict() string {
	if o.IsError() {
		return "error"
	}
	return o.String()
}
