//go:build !short

package main

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

const secret = "a-consumers-secret"

// limitedAPI starts two replicas with these limits, behind a real Envoy.
func limitedAPI(t *testing.T, limits string, upstream http.HandlerFunc) *stack.Stack {
	t.Helper()
	return stacktest.Start(t, stack.Options{
		Config:   "{default: api, policies: {api: {limits: [" + limits + "]}}}",
		Keys:     stack.KeysYAML(stack.Key{ID: "consumer", Secret: secret}),
		Replicas: 2,
		Upstream: upstream,
	})
}

// A recorder notes the replies that the client's retries would hide.
type recorder struct {
	statuses  []int
	remaining []string
}

func (w *recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := http.DefaultTransport.RoundTrip(req)
	if err == nil {
		w.statuses = append(w.statuses, reply.StatusCode)
		w.remaining = append(w.remaining, reply.Header.Get("RateLimit-Remaining"))
	}
	return reply, err
}

func recordedClient() (*Client, *recorder) {
	replies := new(recorder)
	return New(Options{Key: secret, Transport: replies}), replies
}

func (w *recorder) want(t *testing.T, statuses ...int) {
	t.Helper()
	if !slices.Equal(w.statuses, statuses) {
		t.Errorf("the replies were %v, want %v", w.statuses, statuses)
	}
}

func TestReadsPastTheLimitSeeNo429UnderAnyAlgorithm(t *testing.T) {
	for _, algorithm := range []string{"first-request", "sliding", "calendar", "bucket"} {
		t.Run(algorithm, func(t *testing.T) {
			t.Parallel()
			api := limitedAPI(t, "{name: key, per: key, limit: 2, window: 2s, algorithm: "+algorithm+"}", stack.Echo)
			client, replies := recordedClient()
			var callers sync.WaitGroup
			for range 5 {
				callers.Go(func() { wantStatus(t, 200, client, "GET", api.URL()) })
			}
			callers.Wait()
			replies.want(t, 200, 200, 200, 200, 200)
			if !slices.Contains(replies.remaining[:4], "0") {
				t.Errorf("the client never had to wait: remaining was %v", replies.remaining)
			}
		})
	}
}

func TestAnImportStaysUnderAWriteLimitThatNoHeaderShows(t *testing.T) {
	t.Parallel()
	rows := make(chan string, 10)
	api := limitedAPI(t, `{name: key, per: key, limit: 300, window: 1m, algorithm: sliding},
		{name: writes, per: key, limit: 1, window: 1s, algorithm: sliding, match: {methods: [POST]}}`,
		func(_ http.ResponseWriter, r *http.Request) {
			row, _ := io.ReadAll(r.Body)
			rows <- string(row)
		})
	testkit.Must(t, api.WriteFile("rows.jsonl", "\ufeff[1]\r\n\r\n[2]\r\n[3]"))
	client, replies := recordedClient()
	testkit.Must(t, importRows(t.Context(), client, api.URL(), api.Path("rows.jsonl")))
	replies.want(t, 200, 200, 200)
	if got := fmt.Sprint(<-rows, <-rows, <-rows); got != "[1][2][3]" {
		t.Errorf("the API got %q", got)
	}
}

func TestAWriteThatTheAPIFailsArrivesAgainUnderTheSameKey(t *testing.T) {
	t.Parallel()
	keys := make(chan string, defaultAttempts)
	api := limitedAPI(t, "{name: key, per: key, limit: 300, window: 1m, algorithm: sliding}", func(w http.ResponseWriter, r *http.Request) {
		if keys <- r.Header.Get("Idempotency-Key"); len(keys) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	client, replies := recordedClient()
	wantStatus(t, 200, client, "POST", api.URL())
	replies.want(t, 502, 200)
	if t.Failed() {
		return
	}
	if first, second := <-keys, <-keys; first == "" || first != second {
		t.Errorf("the attempts had keys %q and %q", first, second)
	}
}

// The wait is well over the second after which either client would retry unasked.
const oneInFiveSeconds = "{name: key, per: key, limit: 1, window: 5s, algorithm: first-request}"

func TestOneRetrySufficesAfterAnotherProgramSpentTheQuota(t *testing.T) {
	t.Parallel()
	api := limitedAPI(t, oneInFiveSeconds, stack.Echo)
	wantStatus(t, 200, New(Options{Key: secret}), "GET", api.URL())
	client, replies := recordedClient()
	wantStatus(t, 200, client, "GET", api.URL())
	replies.want(t, 429, 200)
}

func TestOneRetrySufficesForCurl(t *testing.T) {
	t.Parallel()
	curl, err := tool.Find("curl")
	testkit.Must(t, err)
	api := limitedAPI(t, oneInFiveSeconds, stack.Echo)
	output, err := exec.CommandContext(t.Context(), curl, "--disable", "--noproxy", "*", "--silent", "--fail", "--retry", "1",
		"--dump-header", "-", "--header", "X-API-Key: "+secret, api.URL(), api.URL()).Output()
	var statuses []string
	for _, reply := range strings.Split(string(output), "HTTP/1.1 ")[1:] {
		statuses = append(statuses, reply[:3])
	}
	if err != nil || !slices.Equal(statuses, []string{"200", "429", "200"}) {
		t.Errorf("curl gave %v, want 200, 429 and 200:\n%s", err, output)
	}
}

func TestTheCommandFailsAtOnceOnABadKey(t *testing.T) {
	api := limitedAPI(t, oneInFiveSeconds, stack.Echo)
	t.Setenv("API_KEY", "made-up")
	if err := run(t.Context(), []string{api.URL()}, 3, ""); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("got %v, want a 401", err)
	}
}
