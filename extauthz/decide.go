package extauthz

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// Decide decides one request, charges it to its limits if it is allowed, and
// fills in d. A shadow policy is decided like any other: only d.Shadow differs.
func (s *Service) Decide(ctx context.Context, req *check.Request, d *Decision) {
	d.Reset(Internal)
	d.Outcome = s.decide(ctx, req, d)
	if d.Outcome.IsError() {
		s.logError(req, d)
	}
}

// decide takes a request through each step until one refuses it.
func (s *Service) decide(ctx context.Context, req *check.Request, d *Decision) Outcome {
	files, controls := s.files.Load(), s.limiter.Controls()

	// Which policy?
	d.Route = files.config.Route(req)
	d.Shadow = d.Route.Shadow
	switch d.Route.Kind {
	case policy.NoPolicy:
		return NoPolicy
	case policy.Ambiguous:
		return Invalid
	case policy.Preflight:
		return Allowed
	}
	p := d.Route.Policy

	// Who is this?
	if p.NeedsKey {
		var err error
		now := s.limiter.Now()
		switch d.Key, err = files.identify(ctx, &d.Route, req, now); {
		case errors.Is(err, keys.ErrUnknown):
			return Unauthorized
		case err != nil:
			return LookupFailed
		case controls.Blocked(d.Key.KeySubject, now):
			return Unauthorized
		case !p.Admits(d.Key):
			return Forbidden
		}
	}

	// Which limits, at what cost?
	d.Route.Charge(&d.Charges, req, d.Key, controls)
	if d.RefusedBy = d.Charges.ForbiddenBy(); d.RefusedBy != nil {
		return Forbidden
	}

	// Take the cost from all of them, or from none.
	reservation, err := s.limiter.Take(ctx, d.Charges.List, p.OnStoreError.Fallback())
	d.Counted = err == nil
	switch {
	case reservation.Admitted:
		return d.applyShadowLimits(reservation.ShadowRefusedBy)
	case err == nil:
		d.RefusedBy = d.Charges.Limits[reservation.RefusedBy]
		return Limited
	case errors.Is(err, counters.ErrUnavailable) && p.OnStoreError == policy.Allow:
		return d.applyShadowLimits(-1)
	case errors.Is(err, counters.ErrUnavailable):
		return StoreDown
	case errors.Is(err, counters.ErrContended):
		return Contended
	default: // ctx has ended
		return Expired
	}
}

// identify finds the request's key. The lookup is told where the request came
// from, so that one client's made-up keys can't use up the lookups of others.
func (f *files) identify(ctx context.Context, route *policy.Route, req *check.Request, now time.Time) (*keys.Key, error) {
	var source keys.Source
	if f.lookup != nil {
		source = route.ClientNetwork(req)
	}
	return f.keys.Identify(ctx, route.Secret, source, now)
}

// logError logs nothing that a client wrote: even a path may hold a key. It
// leaves out memcached and the lookup backend, which report their own outages.
func (s *Service) logError(req *check.Request, d *Decision) {
	switch summary := d.Summary(); {
	case d.Outcome == NoPolicy && req.Policy != "":
		s.log.Error("the route names an unknown policy; correct its context_extensions, or add the policy to cupo.yaml",
			"policy", strings.Clone(req.Policy[:min(len(req.Policy), 128)]))
	case d.Outcome == NoPolicy:
		s.log.Error("no policy applies to a request; name one on its route, or set default in cupo.yaml")
	case d.Outcome == Contended:
		s.log.Warn("gave up on a request after too many conflicting writes", "policy", summary.Policy, "key", summary.Key, "account", summary.Account)
	}
}
