package extauthz

import (
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// A Decision is all that [Service.Decide] found out about one request. The reply,
// the metrics and the trace are each read from it. It is meant to be reused.
type Decision struct {
	Outcome Outcome
	// Shadow says that the request goes through whatever the Outcome: that is
	// what a shadow policy or a shadow limit would have made of it.
	Shadow bool
	// Route holds the policy, if one was found.
	Route policy.Route
	// Key is set if the caller is known, even if it is blocked.
	Key *keys.Key
	// Charges are the limits that the request met. If Counted, they hold the state of each.
	Charges policy.Charges
	Counted bool
	// RefusedBy is the limit that made the Outcome [Limited] or [Forbidden], or nil.
	RefusedBy *policy.Limit
}

// Reset empties d, keeping its buffers, and gives it an outcome.
func (d *Decision) Reset(outcome Outcome) {
	d.Charges.Reset()
	*d = Decision{Outcome: outcome, Charges: d.Charges}
}

// Passes reports whether the request goes on to the upstream.
func (d *Decision) Passes() bool { return d.Outcome == Allowed || d.Shadow }

// A Summary is what metrics, traces and logs say of a [Decision]. Its strings
// may be "". They come from the operator's files and backend, never from the request.
type Summary struct {
	Outcome                     Outcome
	Shadow                      bool
	Policy, Limit, Key, Account string
}

// Summary returns the summary of d.
func (d *Decision) Summary() Summary {
	s := Summary{Outcome: d.Outcome, Shadow: d.Shadow}
	if d.Route.Policy != nil {
		s.Policy = d.Route.Policy.Name
	}
	if d.RefusedBy != nil {
		s.Limit = d.RefusedBy.Name
	}
	if d.Key != nil {
		s.Key, s.Account = d.Key.ID, d.Key.Account
	}
	return s
}

// OtherShadowRefusals yields a summary for each shadow limit that would have refused the
// request, besides the one that [Decision.Summary] names.
func (d *Decision) OtherShadowRefusals(yield func(Summary) bool) {
	if !d.Shadow || d.RefusedBy == nil || !d.RefusedBy.Shadow {
		return
	}
	more := true
	refusal := func(l *policy.Limit, outcome Outcome) {
		if more && l != d.RefusedBy {
			more = yield(Summary{Outcome: outcome, Shadow: true, Policy: l.Policy, Limit: l.Name})
		}
	}
	for _, l := range d.Charges.Forbidden {
		refusal(l, Forbidden)
	}
	for i, l := range d.Charges.Limits {
		if d.Charges.List[i].Result.Refused {
			refusal(l, Limited)
		}
	}
}

// applyShadowLimits returns the outcome that an admitted request would have had
// with its shadow limits enforced. refusedBy is the index of the shadow charge
// that refused it, or -1.
func (d *Decision) applyShadowLimits(refusedBy int) Outcome {
	var outcome Outcome
	switch {
	case d.Route.ShadowAmbiguous:
		outcome = Invalid
	case len(d.Charges.Forbidden) > 0:
		outcome, d.RefusedBy = Forbidden, d.Charges.Forbidden[0]
	case refusedBy >= 0:
		outcome, d.RefusedBy = Limited, d.Charges.Limits[refusedBy]
	default:
		return Allowed
	}
	d.Shadow = true
	return outcome
}
