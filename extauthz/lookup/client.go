// Package lookup asks the user's own backend about keys that are not in the
// file, and remembers its answers.
package lookup

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

const (
	maxKnown   = 1_000_000
	maxMissing = 50_000
	// A key that is too old to trust stays cached this much longer, so that its
	// next lookup still goes through the bulkhead of known keys.
	expiredKeyLife = 24 * time.Hour

	retryPause     = time.Second // after a failure to refresh one key
	probesWhenDown = 10          // refreshes a second while the backend is failing

	// If a lookup times out, and the previous answer was late too, that answer is
	// used if it is younger than this, even past the TTL. Otherwise, with a TTL
	// shorter than the gap between requests, a slow backend would serve no request.
	lateAnswerLife = 10 * time.Second
)

// errBusy is the answer for a key that was not asked about, to spare the backend.
var errBusy = errors.New("lookup: too many unknown keys at once")

var errSlow = errors.New("lookup: the backend did not answer in time")

// A Client is a keys.Backend. It believes an answer for the TTL, and a key that
// it has found for Stale longer if the backend fails. Keys and 404s have caches
// of their own, so that made-up keys push out only each other.
type Client struct {
	backend   atomic.Pointer[backend]
	log       *slog.Logger
	known     *otter.Cache[keys.Digest, *entry]
	missing   *otter.Cache[keys.Digest, *entry]
	check     Check
	bulkheads *bulkheads

	mu      sync.Mutex
	flights map[keys.Digest]*flight

	failing, slow       breaker // of the lookups of known keys
	probes              *rate.Limiter
	failureLog, lateLog rate.Sometimes

	found, notFound, failed, late, mismatched, turnedAway, servedStale atomic.Uint64
}

// A Check finds what an answer names that the configuration lacks.
type Check func(*keys.Remote) error

// An entry is the backend's last answer about a key.
type entry struct {
	remote   *keys.Remote // nil for a 404
	asked    time.Time
	late     bool                      // it came after the timeout
	failedAt atomic.Pointer[time.Time] // when a refresh last failed
}

func (e *entry) isKey() bool { return e != nil && e.remote != nil }

func (e *entry) answer() (*keys.Remote, error) {
	if e.remote == nil {
		return nil, keys.ErrUnknown
	}
	return e.remote, nil
}

// New returns a Client with an empty cache. An answer that fails check is
// logged, and used all the same.
func New(config Config, check Check, log *slog.Logger) *Client {
	c := &Client{
		log:        log,
		missing:    otter.Must(&otter.Options[keys.Digest, *entry]{MaximumSize: maxMissing}),
		check:      check,
		bulkheads:  newBulkheads(),
		flights:    map[keys.Digest]*flight{},
		probes:     rate.NewLimiter(probesWhenDown, probesWhenDown),
		failureLog: rate.Sometimes{Interval: 10 * time.Second},
		lateLog:    rate.Sometimes{Interval: time.Minute},
	}
	c.backend.Store(newBackend(config, newTransport()))
	c.known = otter.Must(&otter.Options[keys.Digest, *entry]{
		MaximumSize: maxKnown,
		ExpiryCalculator: otter.ExpiryWritingFunc(func(otter.Entry[keys.Digest, *entry]) time.Duration {
			b := c.backend.Load()
			return b.TTL + b.Stale + expiredKeyLife
		}),
	})
	return c
}

// Reconfigure takes up a new token or new times, and keeps the cache. It does
// nothing and reports false if config is for another backend.
func (c *Client) Reconfigure(config Config) bool {
	old := c.backend.Load()
	if config.URL != old.URL || config.Send != old.Send {
		return false
	}
	c.backend.Store(newBackend(config, old.client.Transport))
	return true
}

// Close lets go of idle connections. Calls to Find that are under way still finish.
func (c *Client) Close() {
	c.backend.Load().client.CloseIdleConnections()
	c.known.StopAllGoroutines()
}

// Find returns the key that has the query's secret, or keys.ErrUnknown, or why it can't tell.
func (c *Client) Find(ctx context.Context, q keys.Query) (*keys.Remote, error) {
	b := c.backend.Load()
	last, fresh := c.lastAnswer(q.Digest, q.Time)
	switch {
	case fresh:
		return last.answer()
	case b.Send == SendSecret && !utf8.ValidString(q.Secret):
		return nil, keys.ErrUnknown // JSON would turn it into another secret
	}
	if last.isKey() && q.Time.Sub(last.asked) < b.TTL+b.Stale {
		return c.refresh(ctx, q, last)
	}
	remote, err := c.start(q).wait(ctx, b.Timeout)
	switch {
	case errors.Is(err, errBusy):
		c.turnedAway.Add(1)
	case errors.Is(err, errSlow) && last != nil && last.late && q.Time.Sub(last.asked) < lateAnswerLife:
		return last.answer()
	}
	return remote, err
}

// refresh asks again about a known key, and falls back on its stale answer.
// It waits for the fresh one, so that a revocation takes effect within the TTL,
// unless the backend has just failed or been too slow.
func (c *Client) refresh(ctx context.Context, q keys.Query, stale *entry) (*keys.Remote, error) {
	switch {
	case within(stale.failedAt.Load(), retryPause):
	case c.failing.isOpen():
		if c.probes.Allow() {
			c.start(q)
		}
	case c.slow.isOpen():
		c.start(q)
	default:
		f := c.start(q)
		if remote, err := f.wait(ctx, c.backend.Load().refreshWait()-time.Since(f.started)); answered(err) {
			return remote, err
		}
	}
	c.servedStale.Add(1)
	return stale.remote, nil
}

// answered reports whether the backend gave a key or a 404.
func answered(err error) bool { return err == nil || errors.Is(err, keys.ErrUnknown) }

// lastAnswer returns the last answer about a key, or nil, and whether it is within the TTL.
func (c *Client) lastAnswer(digest keys.Digest, now time.Time) (last *entry, fresh bool) {
	last, ok := c.known.GetIfPresent(digest)
	if !ok {
		last, ok = c.missing.GetIfPresent(digest)
	}
	return last, ok && now.Sub(last.asked) < c.backend.Load().TTL
}

// Cached is the wanted keys that the backend knew when last asked, latest first.
func (c *Client) Cached(wanted func(*keys.Remote) bool) []*keys.Remote {
	var entries []*entry
	for known := range c.known.Values() {
		if wanted(known.remote) {
			entries = append(entries, known)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return b.asked.Compare(a.asked) })
	remotes := make([]*keys.Remote, len(entries))
	for i, known := range entries {
		remotes[i] = known.remote
	}
	return remotes
}

// Stats are totals since New, but for Cached.
type Stats struct {
	Found, NotFound, Failed uint64 // the results of lookups
	Late                    uint64 // answers that took longer than the timeout
	Mismatched              uint64 // answers that failed the Check
	TurnedAway              uint64 // requests that got errBusy
	ServedStale             uint64 // requests let in on an answer older than the TTL
	Cached                  int    // known keys
}

// Stats counts what the Client has done.
func (c *Client) Stats() Stats {
	return Stats{
		Found: c.found.Load(), NotFound: c.notFound.Load(), Failed: c.failed.Load(),
		Late: c.late.Load(), Mismatched: c.mismatched.Load(),
		TurnedAway: c.turnedAway.Load(), ServedStale: c.servedStale.Load(), Cached: c.known.EstimatedSize(),
	}
}
