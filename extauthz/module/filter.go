package module

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
)

// maxInProgress bounds memory, whatever the decisions are waiting for.
const maxInProgress = 10_000

// A checker decides requests: in cupo, a replica.
type checker interface {
	Check(ctx context.Context, req *check.Request, out *check.Reply) extauthz.Summary
	Refused(extauthz.Outcome)
}

// A Filter is what the streams of one filter configuration share.
type Filter struct {
	checker checker
	log     *slog.Logger
	timeout time.Duration

	inProgress             atomic.Int64
	overloadLog, noPeerLog rate.Sometimes
}

func newFilter(c checker, log *slog.Logger, timeout time.Duration) *Filter {
	f := &Filter{checker: c, log: log, timeout: timeout}
	f.overloadLog.Interval, f.noPeerLog.Interval = 10*time.Second, time.Hour
	return f
}

// admit counts a decision as in progress, unless too many are.
func (f *Filter) admit() bool {
	if f.inProgress.Add(1) <= maxInProgress {
		return true
	}
	f.inProgress.Add(-1)
	f.checker.Refused(extauthz.Overloaded)
	// A worker must not wait for a full pipe, so it leaves the logging to a goroutine.
	f.overloadLog.Do(func() { go f.log.Warn("overloaded: shedding requests; too many decisions are waiting") })
	return false
}

// check makes a decision that was admitted.
func (f *Filter) check(ctx context.Context, req *check.Request, out *check.Reply) {
	defer f.inProgress.Add(-1)
	if req.Source == unknownPeer {
		f.noPeerLog.Do(func() {
			f.log.Warn("this Envoy takes the client's address from a header, and hides its peer, so limits per ip may put all clients together; " +
				"use Envoy 1.40 or later, or set use_remote_address with no xff_num_trusted_hops")
		})
	}
	f.checker.Check(ctx, req, out)
}

// awaitIdle waits, for a few seconds at most, for decisions whose requests have ended.
func (f *Filter) awaitIdle() {
	for deadline := time.Now().Add(5 * time.Second); f.inProgress.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

// refusal is the reply to a request that was not decided.
func refusal(req *check.Request, outcome extauthz.Outcome) *check.Reply {
	out := new(check.Reply)
	reply.Render(out, req, &extauthz.Decision{Outcome: outcome})
	return out
}
