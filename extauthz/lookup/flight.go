package lookup

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// A flight is a lookup in progress. As in singleflight, all the requests with one
// key wait for the same one.
type flight struct {
	started time.Time
	done    chan struct{}
	remote  *keys.Remote
	err     error
}

// start joins the flight for this key, or begins one.
func (c *Client) start(q keys.Query) *flight {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.flights[q.Digest]; f != nil {
		return f
	}
	// A flight may have finished since the caller looked.
	last, fresh := c.lastAnswer(q.Digest, q.Time)
	if fresh {
		remote, err := last.answer()
		return &flight{remote: remote, err: err}
	}
	bulkhead := c.bulkheads.pick(q, last.isKey())
	if !bulkhead.hasRoom() {
		return &flight{err: errBusy}
	}
	f := &flight{started: time.Now(), done: make(chan struct{})}
	c.flights[q.Digest] = f
	bulkhead.addPending(1)
	q.Secret = strings.Clone(q.Secret) // it may point into the request's buffer
	go func() {
		c.fetch(f, bulkhead, q, last)
		bulkhead.addPending(-1)
		c.mu.Lock()
		delete(c.flights, q.Digest)
		c.mu.Unlock()
		close(f.done)
	}()
	return f
}

// fetch asks the backend once the bulkhead has a slot, and records the result. Only
// known keys open the breakers, so that a client with no key can't make the
// backend look down by sending secrets that it fails on.
func (c *Client) fetch(f *flight, bulkhead *bulkhead, q keys.Query, last *entry) {
	b := c.backend.Load()
	if last.isKey() {
		overdue := time.AfterFunc(b.refreshWait(), c.slow.recordBad)
		defer overdue.Stop()
	}
	var took time.Duration // by the backend, without the wait for a slot
	f.remote, f.err = bulkhead.run(time.After(b.lifetime()), func() (*keys.Remote, error) {
		defer func(start time.Time) { took = time.Since(start) }(time.Now())
		return b.ask(q.Secret, q.Digest)
	})
	switch {
	case answered(f.err):
		c.store(q.Digest, &entry{remote: f.remote, asked: q.Time, late: time.Since(f.started) >= b.Timeout})
		c.noteSpeed(took, b.Config)
	case !errors.Is(f.err, errBusy):
		c.noteFailure(f.err, last)
	}
}

func (f *flight) wait(ctx context.Context, timeout time.Duration) (*keys.Remote, error) {
	if f.done == nil { // start answered without asking the backend
		return f.remote, f.err
	}
	select {
	case <-f.done:
		return f.remote, f.err
	case <-time.After(timeout):
		return nil, errSlow
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Client) store(digest keys.Digest, answer *entry) {
	if answer.isKey() {
		c.found.Add(1)
		c.known.Set(digest, answer)
		c.missing.Invalidate(digest)
		c.inspect(answer.remote, digest)
	} else {
		c.notFound.Add(1)
		c.missing.Set(digest, answer)
		c.known.Invalidate(digest)
	}
	c.failing.reset()
	c.bulkheads.resetAttempts(digest)
}

// inspect reports an answer that is valid, but does not do what the backend meant.
func (c *Client) inspect(remote *keys.Remote, digest keys.Digest) {
	if remote.ExposesSecret(digest) {
		c.mismatched.Add(1)
		c.log.Warn("the lookup backend gave a key's secret as its id, account or plan, which headers and logs show; answer with a name")
	} else if err := c.check(remote); err != nil {
		c.mismatched.Add(1)
		c.log.Warn("a looked-up key is served, but some of its settings do not fit the policies", "key", remote.ID(), "error", err.Error())
	}
}

func (c *Client) noteSpeed(took time.Duration, config Config) {
	if took < config.refreshWait() {
		c.slow.reset()
	}
	if took >= config.Timeout {
		c.late.Add(1)
		c.lateLog.Do(func() {
			c.log.Warn("the lookup backend answered after the timeout: a new key gets 503 until its answer has come", "took", took, "timeout", config.Timeout)
		})
	}
}

func (c *Client) noteFailure(err error, last *entry) {
	c.failed.Add(1)
	c.failureLog.Do(func() {
		c.log.Warn("key lookup failed: known keys work until they are stale, and others get 503", "error", err)
	})
	if last.isKey() {
		last.failedAt.Store(new(time.Now()))
		c.failing.recordBad()
	}
}
