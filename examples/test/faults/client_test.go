//go:build !short

package faults

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

// A client makes requests, through Envoy or straight to one replica.
type client struct {
	t    *testing.T
	send func(context.Context, driver.Request) (Answer, error)
}

func clientOf(t *testing.T, addr string) client {
	t.Helper()
	caller, err := Dial(addr)
	testkit.Must(t, err)
	t.Cleanup(func() { caller.Close() })
	return client{t, func(ctx context.Context, r driver.Request) (Answer, error) { return caller.Ask(ctx, r.Check()) }}
}

func get(policy, id string) driver.Request { return Request(policy, id, "/"+policy+"/orders") }

// quotaOf is a request that spends nothing.
func quotaOf(policy, id string) driver.Request { return Request(policy, id, "/"+policy+"/quota") }

func (c client) within(timeout time.Duration, r driver.Request) (Answer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return c.send(ctx, r)
}

// ask may be called from any goroutine. No answer at all fails the test.
func (c client) ask(r driver.Request) Answer {
	c.t.Helper()
	answer, err := c.within(longTimeout, r)
	if err != nil {
		c.t.Errorf("%s: %v", r.Path, err)
	}
	return answer
}

func (c client) want(r driver.Request, status, remaining int) {
	c.t.Helper()
	if got, want := c.ask(r), (Answer{status, remaining}); got != want {
		c.t.Fatalf("%s: got %+v, want %+v", r.Path, got, want)
	}
}

// spends checks that requests pass one by one, from a quota of from down to one of to.
func (c client) spends(r driver.Request, from, to int) {
	c.t.Helper()
	for left := from - 1; left >= to; left-- {
		c.want(r, http.StatusOK, left)
	}
}

// hasLeft checks that exactly n more requests pass.
func (c client) hasLeft(r driver.Request, n int) {
	c.t.Helper()
	c.spends(r, n, 0)
	c.want(r, http.StatusTooManyRequests, 0)
}

// remaining reads a key's quota without spending it.
func (c client) remaining(policy, id string) int {
	c.t.Helper()
	return c.ask(quotaOf(policy, id)).Remaining
}

func (c client) wantRemaining(policy, id string, want int) {
	c.t.Helper()
	if got := c.remaining(policy, id); got != want {
		c.t.Fatalf("%s has %d left under %s, want %d", id, got, policy, want)
	}
}

// awaitRemaining waits for counts that are on their way to this client's replica.
func (c client) awaitRemaining(policy, id string, want int) {
	c.t.Helper()
	got := 0
	defer func() {
		if got != want {
			c.t.Logf("it has %d", got)
		}
	}()
	testkit.Eventually(c.t, fmt.Sprintf("%s to have %d left under %s", id, want, policy), func() bool {
		answer, _ := c.within(longTimeout, quotaOf(policy, id)) // a call that is shed is made again
		got = answer.Remaining
		return got == want
	})
}

func (c client) blocks(id string) bool {
	c.t.Helper()
	return c.ask(quotaOf("local", id)).Status == http.StatusUnauthorized
}

func (c client) wantBlocked(id string) {
	c.t.Helper()
	if !c.blocks(id) {
		c.t.Fatalf("%s is not blocked", id)
	}
}

func (c client) awaitBlocked(id string, blocked bool) {
	c.t.Helper()
	testkit.Eventually(c.t, fmt.Sprintf("%s to be blocked: %t", id, blocked), func() bool { return c.blocks(id) == blocked })
}

// drain asks until it is refused, and returns how many passed.
func (c client) drain(r driver.Request) (passed int) {
	c.t.Helper()
	for passed < roomy && c.ask(r).Status == http.StatusOK {
		passed++
	}
	return passed
}

// askAll makes count requests, some at a time, and tallies their statuses.
func askAll(count, atOnce int, request func(n int) Answer) (statuses map[int]int) {
	statuses = map[int]int{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(atOnce)
	for n := range count {
		group.Go(func() error {
			answer := request(n)
			mu.Lock()
			defer mu.Unlock()
			statuses[answer.Status]++
			return nil
		})
	}
	_ = group.Wait()
	return statuses
}

// wantStatuses checks that these many requests passed and were refused, and that there were no others.
func wantStatuses(t *testing.T, statuses map[int]int, passed, refused int) {
	t.Helper()
	others := maps.Clone(statuses)
	delete(others, http.StatusOK)
	delete(others, http.StatusTooManyRequests)
	if statuses[http.StatusOK] != passed || statuses[http.StatusTooManyRequests] != refused || len(others) > 0 {
		t.Fatalf("statuses are %v, want %d to pass and %d to be refused", statuses, passed, refused)
	}
}

// A backgroundLoad sends requests back to back until it is stopped, and tallies their statuses.
type backgroundLoad struct {
	t       *testing.T
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	statuses map[int]int // 0 for no answer
}

func startBackgroundLoad(t *testing.T, size int, request func(worker int) Answer) *backgroundLoad {
	ctx, cancel := context.WithTimeout(t.Context(), 3*longTimeout)
	c := &backgroundLoad{t: t, cancel: cancel, statuses: map[int]int{}}
	t.Cleanup(c.running.Wait)
	for worker := range size {
		c.running.Go(func() {
			for ctx.Err() == nil {
				answer := request(worker)
				c.mu.Lock()
				c.statuses[answer.Status]++
				c.mu.Unlock()
			}
		})
	}
	return c
}

func (c *backgroundLoad) count(status int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.statuses[status]
}

// await waits for n more answers with a status.
func (c *backgroundLoad) await(n, status int) {
	c.t.Helper()
	n += c.count(status)
	testkit.EventuallyWithin(c.t, longTimeout, "the load to get "+http.StatusText(status), func() bool { return c.count(status) >= n })
}

func (c *backgroundLoad) stop() (statuses map[int]int) {
	c.cancel()
	c.running.Wait()
	return c.statuses
}
