// Package lookup asks the user's own backend about keys that are not in the
// file, and remembers its answers.
package lookup

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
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
	// A key that is too old to trust is still known, for the choice of a lane.
	remembered = 24 * time.Hour

	// A known key waits this long at most for a fresh answer, whatever the
	// timeout, as Envoy gives up at 200 ms.
	maxRefreshWait = 100 * time.Millisecond
	retryPause     = time.Second // after a failure to refresh one key
	downAfter      = 3           // such failures in a row
	downFor        = 2 * retryPause
	probesWhenDown = 10 // a second
)

// ErrBusy is the answer for a key that was not asked about, to spare the backend.
var ErrBusy = errors.New("lookup: too many unknown keys at once")

var errSlow = errors.New("lookup: the backend did not answer in time")

// A Client is a keys.Backend. It believes an answer for the TTL, and a key that
// it has found for Stale longer if the backend fails. Keys and 404s have caches
// of their own, so that made-up keys push out only each other.
type Client struct {
	backend atomic.Pointer[backend]
	log     *slog.Logger
	known   *otter.Cache[keys.Digest, *entry]
	missing *otter.Cache[keys.Digest, time.Time]
	lanes   *lanes

	mu      sync.Mutex
	flights map[keys.Digest]*flight

	failuresInARow atomic.Int32
	lastFailure    atomic.Pointer[time.Time]
	probes         *rate.Limiter
	complaints     rate.Sometimes

	found, notFound, failed, turnedAway, servedStale atomic.Uint64
}

type entry struct {
	remote   *keys.Remote
	asked    time.Time
	failedAt atomic.Pointer[time.Time] // the last try to refresh it
}

// A flight is the one question about a key that all its requests wait for.
type flight struct {
	started time.Time
	done    chan struct{}
	remote  *keys.Remote
	err     error
}

// New is a Client with an empty cache. A nil log is the default one.
func New(config Config, log *slog.Logger) *Client { return newClient(config, log, newTransport()) }

func newClient(config Config, log *slog.Logger, transport http.RoundTripper) *Client {
	c := &Client{
		log:        cmp.Or(log, slog.Default()),
		missing:    otter.Must(&otter.Options[keys.Digest, time.Time]{MaximumSize: maxMissing}),
		lanes:      newLanes(),
		flights:    map[keys.Digest]*flight{},
		probes:     rate.NewLimiter(probesWhenDown, probesWhenDown),
		complaints: rate.Sometimes{Interval: 10 * time.Second},
	}
	c.backend.Store(newBackend(config, transport))
	c.known = otter.Must(&otter.Options[keys.Digest, *entry]{
		MaximumSize: maxKnown,
		ExpiryCalculator: otter.ExpiryWritingFunc(func(otter.Entry[keys.Digest, *entry]) time.Duration {
			b := c.backend.Load()
			return b.TTL + b.Stale + remembered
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

// Find is the key that has this secret, or keys.ErrUnknown, or why it can't tell.
func (c *Client) Find(ctx context.Context, secret string, digest keys.Digest, now time.Time) (*keys.Remote, error) {
	b := c.backend.Load()
	known, remote, err := c.recall(digest, now)
	switch {
	case remote != nil || err != nil:
		return remote, err
	case b.Send == SendSecret && !utf8.ValidString(secret):
		return nil, keys.ErrUnknown // JSON would turn it into another secret
	case known == nil || now.Sub(known.asked) >= b.TTL+b.Stale:
		remote, err = c.start(secret, digest, now).wait(ctx, b.Timeout)
		if errors.Is(err, ErrBusy) {
			c.turnedAway.Add(1)
		}
		return remote, err
	}
	// Waiting for the fresh answer is what bounds a revocation by the TTL. It is
	// skipped only where the backend has just failed.
	switch {
	case within(known.failedAt.Load(), retryPause):
	case c.failuresInARow.Load() >= downAfter && within(c.lastFailure.Load(), downFor):
		if c.probes.Allow() {
			c.start(secret, digest, now)
		}
	default:
		f := c.start(secret, digest, now)
		if remote, err = f.wait(ctx, maxRefreshWait-time.Since(f.started)); answered(err) {
			return remote, err
		}
	}
	c.servedStale.Add(1)
	return known.remote, nil
}

func within(at *time.Time, span time.Duration) bool { return at != nil && time.Since(*at) < span }

func answered(err error) bool { return err == nil || errors.Is(err, keys.ErrUnknown) }

// recall gives the key's entry if it has one, and the answer if that is fresh.
func (c *Client) recall(digest keys.Digest, now time.Time) (*entry, *keys.Remote, error) {
	if known, ok := c.known.GetIfPresent(digest); ok {
		if now.Sub(known.asked) < c.backend.Load().TTL {
			return known, known.remote, nil
		}
		return known, nil, nil
	}
	if asked, ok := c.missing.GetIfPresent(digest); ok && now.Sub(asked) < c.backend.Load().TTL {
		return nil, nil, keys.ErrUnknown
	}
	return nil, nil, nil
}

// start joins the flight for this key, or begins one.
func (c *Client) start(secret string, digest keys.Digest, now time.Time) *flight {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.flights[digest]; f != nil {
		return f
	}
	// A flight may have landed since the caller looked.
	known, remote, err := c.recall(digest, now)
	if remote != nil || err != nil {
		return &flight{remote: remote, err: err}
	}
	lane := c.lanes.pick(digest, known != nil)
	if lane == nil {
		return &flight{err: ErrBusy}
	}
	f := &flight{started: time.Now(), done: make(chan struct{})}
	c.flights[digest] = f
	lane.pending.Add(1)
	secret = strings.Clone(secret) // it may point into the request's buffer
	go func() {
		b := c.backend.Load()
		f.remote, f.err = lane.run(b.Timeout, func() (*keys.Remote, error) { return b.ask(secret, digest) })
		c.record(digest, known, f, now)
		lane.pending.Add(-1)
		c.mu.Lock()
		delete(c.flights, digest)
		c.mu.Unlock()
		close(f.done)
	}()
	return f
}

func (f *flight) wait(ctx context.Context, patience time.Duration) (*keys.Remote, error) {
	if f.done == nil { // it never left
		return f.remote, f.err
	}
	select {
	case <-f.done:
		return f.remote, f.err
	case <-time.After(patience):
		return nil, errSlow
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Client) record(digest keys.Digest, known *entry, f *flight, asked time.Time) {
	switch {
	case f.err == nil:
		c.found.Add(1)
		c.known.Set(digest, &entry{remote: f.remote, asked: asked})
		c.missing.Invalidate(digest)
	case errors.Is(f.err, keys.ErrUnknown):
		c.notFound.Add(1)
		c.missing.Set(digest, asked)
		c.known.Invalidate(digest)
	case errors.Is(f.err, ErrBusy):
		return
	default:
		c.failed.Add(1)
		c.complaints.Do(func() {
			c.log.Warn("key lookup failed: known keys work until they are stale, and others get 503", "error", f.err)
		})
		// Strangers can't make the backend look down by sending what breaks it.
		if known != nil {
			now := time.Now()
			known.failedAt.Store(&now)
			c.lastFailure.Store(&now)
			c.failuresInARow.Add(1)
		}
		return
	}
	c.failuresInARow.Store(0)
	c.lanes.forget(digest)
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
	Found, NotFound, Failed uint64 // questions to the backend
	TurnedAway              uint64 // requests that got ErrBusy
	ServedStale             uint64 // requests let in on an answer older than the TTL
	Cached                  int    // known keys
}

// Stats counts what the Client has done.
func (c *Client) Stats() Stats {
	return Stats{
		Found: c.found.Load(), NotFound: c.notFound.Load(), Failed: c.failed.Load(),
		TurnedAway: c.turnedAway.Load(), ServedStale: c.servedStale.Load(), Cached: c.known.EstimatedSize(),
	}
}
