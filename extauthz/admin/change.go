package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/logging"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// controlsDelay is the longest that another replica's block takes to show here.
const controlsDelay = time.Second

func (s *server) reset(r *http.Request) (Change, error) {
	t, err := targetOf(r, "key", "account")
	if err != nil {
		return Change{}, err
	}
	if t.Key != "" && t.Account != "" {
		return Change{}, errorf(http.StatusBadRequest, "reset a key or an account, not both")
	}
	return s.apply(r, "reset", t, func(ctx context.Context, subject counters.Subject) error {
		policies, _ := s.Current()
		return s.Limiter.Reset(ctx, subject, policies.CountsLast())
	})
}

func (s *server) block(r *http.Request) (Change, error) {
	t, err := targetOf(r, "key", "for")
	if err != nil {
		return Change{}, err
	}
	var until time.Time
	if text := r.URL.Query().Get("for"); text != "" {
		span, err := yamlfile.ParseDuration(text)
		if err != nil || span < time.Second {
			return Change{}, errorf(http.StatusBadRequest, "%q is not a span of 1s or more, such as 30m, 24h or 7d", text)
		}
		until = s.Limiter.Now().Add(span)
	}
	return s.apply(r, "block", t, func(ctx context.Context, subject counters.Subject) error {
		return s.Limiter.Block(ctx, subject, until)
	})
}

func (s *server) unblock(r *http.Request) (Change, error) {
	t, err := targetOf(r, "key")
	if err != nil {
		return Change{}, err
	}
	if !s.blocked(t) && len(s.Nodes()) > 0 {
		time.Sleep(controlsDelay) // another replica may have blocked it just now
	}
	if _, directory := s.Current(); !s.blocked(t) && t.find(directory) == nil {
		return Change{}, errorf(http.StatusNotFound, "no key with the id %q is blocked, or known here", t.Key)
	}
	return s.apply(r, "unblock", t, s.Limiter.Unblock)
}

func (s *server) blocked(t Target) bool {
	return s.Limiter.Controls().Blocked(t.subject(), s.Limiter.Now())
}

// apply makes a change to a target that exists or may exist, and logs it.
func (s *server) apply(r *http.Request, action string, t Target, perform func(context.Context, counters.Subject) error) (Change, error) {
	_, directory := s.Current()
	c := Change{Confirmed: t.find(directory) != nil, WasBlocked: s.blocked(t)}
	// A block may outlive its key's entry, and must still be liftable.
	if !c.Confirmed && !c.WasBlocked {
		if err := t.checkUnknown(r.Context(), directory); err != nil {
			return c, err
		}
	}

	err := perform(r.Context(), t.subject())
	unshared := errors.Is(err, counters.ErrUnavailable) || errors.Is(err, counters.ErrContended)
	if err != nil && !unshared {
		return c, err
	}
	c.BlockedUntil, _ = s.Limiter.Controls().BlockedUntil(t.subject(), s.Limiter.Now())
	s.Log.InfoContext(logging.Always(r.Context()), "admin change",
		"action", action, "key", t.Key, "account", t.Account, "for", r.URL.Query().Get("for"), "shared", !unshared, "from", r.RemoteAddr)
	if unshared {
		return c, errorf(http.StatusServiceUnavailable,
			"the %s holds only on this replica, as %v; it spreads once memcached takes it, so until then repeat it on each replica", action, err)
	}
	if s.Save != nil {
		if err := s.Save(); err != nil {
			return c, errorf(http.StatusServiceUnavailable, "the %s holds, but could not be saved in the --state file: %v", action, err)
		}
	}
	return c, nil
}
