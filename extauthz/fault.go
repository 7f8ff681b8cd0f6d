package extauthz

import (
	"context"
	"errors"
	"strings"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/observe"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

var (
	errNoPolicy = errors.New("no policy applies")
	errLookup   = errors.New("the key could not be checked")
)

// causeOf sorts the errors of [Service.judge].
func causeOf(err error) observe.Cause {
	switch {
	case errors.Is(err, errNoPolicy):
		return observe.NoPolicy
	case errors.Is(err, counters.ErrUnavailable):
		return observe.Store
	case errors.Is(err, counters.ErrContended):
		return observe.Contended
	case errors.Is(err, errLookup):
		return observe.Lookup
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return observe.Expired
	}
	return observe.Internal
}

// logFault logs nothing that a client wrote: even a path may hold a key. It
// leaves out memcached and the lookup backend, which report their own outages.
func (s *Service) logFault(request *wire.Request, d *observe.Decision, err error) {
	switch {
	case request.Err != nil:
		s.log.Warn("refused a call that is not a check of an HTTP request", "error", err)
	case d.Cause == observe.NoPolicy && request.Policy != "":
		s.log.Error("the route names an unknown policy; correct its context_extensions, or add the policy to cupo.yaml",
			"policy", strings.Clone(request.Policy[:min(len(request.Policy), 128)]))
	case d.Cause == observe.NoPolicy:
		s.log.Error("no policy applies to a request; name one on its route, or set default in cupo.yaml")
	case d.Cause == observe.Contended:
		s.log.Warn("gave up on a request after too many conflicting writes", "policy", d.Policy, "key", d.Key, "account", d.Account)
	}
}
