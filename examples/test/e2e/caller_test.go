//go:build !short

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

var plainClient = &http.Client{Timeout: 2 * testkit.Timeout, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// A caller makes requests through Envoy.
type caller struct {
	t      *testing.T
	urls   []string // of each Envoy, which it takes in turn
	sent   *atomic.Int64
	header http.Header
	client *http.Client
	ctx    context.Context
	body   []byte
}

// anonymous returns a caller with no key.
func anonymous(t *testing.T, s *stack.Stack) caller {
	var urls []string
	for _, proxy := range s.Envoys {
		urls = append(urls, proxy.URL())
	}
	return callerAt(t, urls...)
}

// callers has each new caller start at another Envoy.
var callers atomic.Int64

func callerAt(t *testing.T, urls ...string) caller {
	c := caller{t: t, urls: urls, sent: new(atomic.Int64), header: http.Header{}, client: plainClient, ctx: context.Background()}
	c.sent.Store(callers.Add(1))
	return c
}

// as returns a caller that sends this key.
func as(t *testing.T, s *stack.Stack, key stack.Key) caller {
	return anonymous(t, s).with("X-API-Key", key.Secret)
}

func (c caller) with(name, value string) caller {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

// within returns a caller that leaves when ctx ends.
func (c caller) within(ctx context.Context) caller {
	c.ctx = ctx
	return c
}

func (c caller) sending(body []byte) caller {
	c.body = body
	return c
}

// try makes a request, from any goroutine. A failure is a reply of status 0.
func (c caller) try(method, path string) reply {
	r := reply{t: c.t, request: method + " " + path, sent: time.Now()}
	request, err := http.NewRequestWithContext(c.ctx, method, c.urls[c.sent.Add(1)%int64(len(c.urls))]+path, bytes.NewReader(c.body))
	if err != nil {
		r.body = err.Error()
		return r
	}
	request.Header, request.Host = c.header, c.header.Get("Host")
	response, err := c.client.Do(request)
	if err != nil {
		r.body = err.Error()
		return r
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		r.body = err.Error()
		return r
	}
	r.status, r.header, r.body, r.received = response.StatusCode, response.Header, string(body), time.Now()
	return r
}

func (c caller) get(path string) reply  { return c.try(http.MethodGet, path) }
func (c caller) post(path string) reply { return c.try(http.MethodPost, path) }

// spend makes n requests that must all pass, and returns the last reply.
func (c caller) spend(n int, method, path string) (last reply) {
	c.t.Helper()
	for range n {
		last = c.try(method, path).want(200)
	}
	return last
}

// allows checks that exactly n more GETs pass, and returns the 429 that follows.
func (c caller) allows(n int, path string) reply {
	c.t.Helper()
	c.spend(n, http.MethodGet, path)
	return c.get(path).want(429)
}

// awaitOnEveryReplica waits until every replica gives a GET this status and these headers.
// Envoy's one worker, or for modules the caller, takes the replicas in turn, and no stack has more than three.
func (c caller) awaitOnEveryReplica(path string, status int, headers ...string) {
	c.t.Helper()
	inARow := 0
	testkit.Eventually(c.t, fmt.Sprint(path, " to give ", status, headers), func() bool {
		if inARow++; c.get(path).differs(status, headers) != "" {
			inARow = 0
		}
		return inARow > 6
	})
}

// inParallel makes n requests, width at a time.
func inParallel(n, width int, request func(i int) reply) []reply {
	replies := make([]reply, n)
	start := make(chan struct{})
	var all sync.WaitGroup
	for worker := range width {
		all.Go(func() {
			<-start
			for i := worker; i < n; i += width {
				replies[i] = request(i)
			}
		})
	}
	close(start)
	all.Wait()
	return replies
}

// admitted counts the 200s, and checks that all the rest are 429s.
func admitted(t *testing.T, replies []reply) (n int) {
	t.Helper()
	for _, r := range replies {
		if r.status == 200 {
			n++
		} else {
			r.want(429)
		}
	}
	return n
}

type reply struct {
	t              *testing.T
	request        string
	sent, received time.Time
	status         int
	header         http.Header
	body           string
}

func (r reply) String() string {
	return fmt.Sprintf("%s: %d %v %s", r.request, r.status, r.header, r.body)
}

// want checks the status and headers. "Name: value" must be that header's only
// line, and "Name:" says that there is none.
func (r reply) want(status int, headers ...string) reply {
	r.t.Helper()
	if wanted := r.differs(status, headers); wanted != "" {
		r.t.Fatalf("want %s, got %s", wanted, r)
	}
	return r
}

func (r reply) differs(status int, headers []string) string {
	if r.status != status {
		return fmt.Sprint("status ", status)
	}
	return firstMismatch(r.header, headers)
}

func firstMismatch(header http.Header, wanted []string) string {
	for _, line := range wanted {
		name, value, _ := strings.Cut(line, ":")
		var want []string
		if value != "" {
			want = []string{value[1:]}
		}
		if !slices.Equal(header.Values(name), want) {
			return strconv.Quote(line)
		}
	}
	return ""
}

// wantUpstream checks, as want does, the headers that the upstream got.
func (r reply) wantUpstream(headers ...string) reply {
	r.t.Helper()
	var got http.Header
	if err := json.Unmarshal([]byte(r.body), &got); err != nil {
		r.t.Fatalf("want the upstream's reply, got %s", r)
	}
	if wanted := firstMismatch(got, headers); wanted != "" {
		r.t.Fatalf("want the upstream to get %s, got %s", wanted, r)
	}
	return r
}

func (r reply) wantJSON(body string) reply {
	r.t.Helper()
	if r.want(r.status, "Content-Type: application/json"); r.body != body {
		r.t.Fatalf("want the body %s, got %s", body, r)
	}
	return r
}

// wantNoLimits checks that the reply says nothing of limits, in any dialect.
func (r reply) wantNoLimits() reply {
	r.t.Helper()
	for name := range r.header {
		if name := strings.ToLower(name); strings.Contains(name, "ratelimit") || name == "retry-after" || strings.HasPrefix(name, "x-cupo") {
			r.t.Fatalf("want no %s, got %s", name, r)
		}
	}
	return r
}

func (r reply) number(header string) int {
	r.t.Helper()
	n, err := strconv.Atoi(r.header.Get(header))
	if err != nil || len(r.header.Values(header)) != 1 {
		r.t.Fatalf("want one number in %s, got %s", header, r)
	}
	return n
}

// wantReset checks that RateLimit-Reset is the time left, rounded up, until a
// moment between from and to, however long the request took.
func (r reply) wantReset(from, to time.Time) reply {
	r.t.Helper()
	const grain = 2 * time.Millisecond // cupo keeps time in milliseconds
	least := max(1, int(math.Ceil((from.Sub(r.received) - grain).Seconds())))
	most := max(1, int(math.Ceil((to.Sub(r.sent) + grain).Seconds())))
	if got := r.number("RateLimit-Reset"); got < least || got > most {
		r.t.Fatalf("want a reset of %d to %d, got %s", least, most, r)
	}
	return r
}

// wantResetAfter checks that the reset is one window after an earlier request.
func (r reply) wantResetAfter(opening reply, window time.Duration) reply {
	r.t.Helper()
	return r.wantReset(opening.sent.Add(window), opening.received.Add(window))
}

// wantRefusal checks the headers of a 429 from a limit that is used up.
func (r reply) wantRefusal(limit int) reply {
	r.t.Helper()
	return r.want(429, fmt.Sprint("RateLimit-Limit: ", limit), "RateLimit-Remaining: 0", fmt.Sprint("Retry-After: ", r.number("RateLimit-Reset")))
}

// A logLine is a request in Envoy's access log.
type logLine struct {
	RequestID   string `json:"request_id"`
	Status      int
	Key, Policy string
	Refusal     refusal
}

type refusal struct{ Key, Policy, Limit, Verdict string }

func (r reply) wantLogged(s *stack.Stack, want logLine) {
	r.t.Helper()
	want.RequestID, want.Status = r.header.Get("X-Request-Id"), r.status
	var got logLine
	testkit.Eventually(r.t, "the access log", func() bool {
		for _, proxy := range s.Envoys {
			for line := range strings.Lines(proxy.Log()) {
				if strings.Contains(line, want.RequestID) {
					return json.Unmarshal([]byte(line), &got) == nil
				}
			}
		}
		return false
	})
	if got != want {
		r.t.Fatalf("the access log has %+v, want %+v", got, want)
	}
}
