package extauthz

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
	"github.com/cupo-ratelimit/cupo/extauthz/observe"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

var cases = sync.Pool{New: func() any { return new(reply.Case) }}

// Decide answers one request, and says what became of it.
func (s *Service) Decide(ctx context.Context, now time.Time, request *wire.Request, response *wire.Response) observe.Decision {
	c := cases.Get().(*reply.Case)
	verdict, err := s.judge(ctx, now, request, c)
	decision := c.Write(response, request, verdict)
	if err != nil {
		decision.Cause = causeOf(err)
		s.logFault(request, &decision, err)
	}
	c.Reset()
	cases.Put(c)
	return decision
}

// judge takes a request as far as it gets, noting in c what it learns. A shadow
// policy is judged like any other: only its reply differs.
func (s *Service) judge(ctx context.Context, now time.Time, request *wire.Request, c *reply.Case) (reply.Verdict, error) {
	if request.Err != nil {
		return reply.Invalid, request.Err
	}
	files, marks := s.files.Load(), s.limiter.Marks()

	// Which policy?
	c.Route = files.policies.Route(request)
	switch c.Route.Kind {
	case policy.NoPolicy:
		return reply.Failed, errNoPolicy
	case policy.BadPath:
		return reply.Invalid, nil
	case policy.Preflight:
		return reply.Uncounted, nil
	}
	p := c.Route.Policy

	// Who is this?
	if p.NeedsKey {
		var err error
		switch c.Key, err = files.identify(ctx, &c.Route, request, now); {
		case errors.Is(err, keys.ErrUnknown):
			return reply.Unauthorized, nil
		case err != nil:
			return reply.Unavailable, errLookup
		case marks.Blocked(c.Key.KeySubject, now):
			return reply.Unauthorized, nil
		case !p.Admits(c.Key):
			return reply.Forbidden, nil
		}
	}

	// Which limits, at what cost?
	c.Route.Bill(&c.Bill, request, c.Key, marks)
	if c.Bill.BarredBy() != nil {
		return reply.Forbidden, nil
	}

	// Take it from all of them or none. The reply reads the charges' results.
	switch _, err := s.limiter.Take(ctx, c.Bill.Charges, p.OnStoreError.Fallback()); {
	case err == nil:
		return reply.Counted, nil
	case errors.Is(err, counters.ErrUnavailable) && p.OnStoreError == policy.Allow:
		return reply.Uncounted, nil
	default:
		return reply.Unavailable, err
	}
}

// identify finds the request's key. The lookup is told where the request came
// from, so that one client's made-up keys can't use up the lookups of others.
func (f *files) identify(ctx context.Context, route *policy.Route, request *wire.Request, now time.Time) (*keys.Key, error) {
	source := func() lookup.Source { return route.ClientNetwork(request) }
	return f.keys.IdentifyWith(route.Secret, now, func(digest keys.Digest) (*keys.Remote, error) {
		return f.lookup.FindFor(ctx, source, route.Secret, digest, now)
	})
}
