//go:build !short

package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// The tests here are of requests that Envoy holds while cupo decides.

// heldKey is known only to a gate.
var heldKey = key("held", "", "")

// A gate is a lookup backend that answers nothing until it is opened.
type gate struct {
	asked atomic.Bool
	open  func()
}

// behindGate starts a stack on which the decisions of heldKey wait for a gate, and those of keyOnItsOwn do not.
func behindGate(t *testing.T, o envoytest.Options) (*stack.Stack, *gate) {
	t.Helper()
	opened := make(chan struct{})
	g := &gate{open: sync.OnceFunc(func() { close(opened) })}
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		g.asked.Store(true)
		<-opened
		fmt.Fprintf(w, `{"id": %q}`, heldKey.ID)
	}))
	t.Cleanup(backend.Close)
	t.Cleanup(g.open)
	config := hourly + fmt.Sprintf("lookup: {url: %q, timeout: 25s}\n", backend.URL)
	return ownStack(t, stack.Options{Config: config, Keys: stack.KeysYAML(keyOnItsOwn), Envoy: o}), g
}

// awaitInProgress waits until Envoy has n requests in hand.
func awaitInProgress(t *testing.T, proxy *envoytest.Envoy, n int64) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(n, " requests in progress"), func() bool {
		active, err := proxy.Stat("http.public.downstream_rq_active")
		return err == nil && active == n
	})
}

func TestClientsThatLeaveMidDecisionAreNotChargedAndHoldUpNobody(t *testing.T) {
	t.Parallel()
	const leavers = 50
	s, gate := behindGate(t, envoytest.Options{})
	leaving, leave := context.WithCancel(t.Context())
	defer leave()
	var clients sync.WaitGroup
	for range leavers {
		clients.Go(func() { as(t, s, heldKey).within(leaving).get("/") })
	}
	var stayed reply
	clients.Go(func() { stayed = as(t, s, heldKey).get("/") })
	awaitInProgress(t, s.Envoy, leavers+1)
	as(t, s, keyOnItsOwn).get("/").want(200) // on Envoy's one worker

	leave()
	awaitInProgress(t, s.Envoy, 1)
	testkit.Eventually(t, "cupo to give up on them", func() bool { return stacktest.Metric(t, s, decisions, `outcome="error"`) > 0 })
	if way == module { // the gRPC server may never hear of a call that is cancelled at once
		stacktest.AwaitMetric(t, s, decisions, leavers, `outcome="error"`)
	}
	gate.open()
	clients.Wait()
	if stayed.want(200); way == module {
		as(t, s, heldKey).get("/quota").want(200, "RateLimit-Remaining: 9")
	}
}

func TestADecisionThatTakesTooLongIsA503(t *testing.T) {
	t.Parallel()
	s, _ := behindGate(t, envoytest.Options{Timeout: 200 * time.Millisecond})
	as(t, s, heldKey).get("/").want(503)
}

func TestEnvoysOwnTimeoutCanEndAHeldRequest(t *testing.T) {
	t.Parallel()
	s, gate := behindGate(t, envoytest.Options{Routes: []envoytest.Route{{Prefix: "/brief", Policy: "api"}}, Edits: []envoytest.Edit{
		envoytest.Set(envoytest.Routes+"/0/route/idle_timeout", "0.2s"),
	}})
	if got := as(t, s, heldKey).get("/brief").wantNoLimits(); got.status != 408 && got.status != 504 {
		t.Errorf("got %s", got)
	}
	gate.open()
	as(t, s, heldKey).get("/").want(200)
}

func TestALargeBodyWaitsForTheDecisionAndArrivesWhole(t *testing.T) {
	t.Parallel()
	var uploads atomic.Int64
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		uploads.Add(1)
		sum := sha256.New()
		_, _ = io.Copy(sum, r.Body) // a short body gives the wrong sum
		fmt.Fprintf(w, "%x", sum.Sum(nil))
	}))
	defer upstream.Close()
	s, gate := behindGate(t, envoytest.Options{Upstream: upstream.Listener.Addr().String()})

	body := bytes.Repeat([]byte("0123456789abcdef"), 1<<20) // 16 times what Envoy buffers
	holder := as(t, s, heldKey).sending(body)
	senders := []caller{holder, holder.with("Expect", "100-continue"), multiplexed(anonymous(t, s))[0].with("X-API-Key", heldKey.Secret).sending(body)}
	before := uploads.Load()
	replies := make(chan []reply, 1)
	go func() {
		replies <- inParallel(len(senders), len(senders), func(i int) reply { return senders[i].post("/") })
	}()
	awaitInProgress(t, s.Envoy, int64(len(senders)))
	testkit.Eventually(t, "Envoy to stop reading", func() bool {
		paused, err := s.Envoy.Stat("http.public.downstream_flow_control_paused_reading_total")
		return err == nil && paused > 0
	})
	if uploads.Load() != before {
		t.Error("the upstream got a request before its decision")
	}
	gate.open()
	for _, got := range <-replies {
		if got.want(200, "RateLimit-Limit: 10"); got.body != fmt.Sprintf("%x", sha256.Sum256(body)) {
			t.Errorf("the upstream got another body: %s", got)
		}
	}
	anonymous(t, s).sending(body[:1000]).post("/").want(401)
}

func TestEnvoyStopsCleanlyUnderLoadWithDecisionsWaitingInTheModule(t *testing.T) {
	t.Parallel()
	s, gate := behindGate(t, envoytest.Options{Workers: 2})
	var clients sync.WaitGroup
	var answered atomic.Int64
	for range 16 {
		clients.Go(func() { as(t, s, heldKey).get("/") })
		clients.Go(func() {
			for i := 0; i < 100_000 && as(t, s, keyOnItsOwn).get("/quota").status != 0; i++ {
				answered.Add(1)
			}
		})
	}
	testkit.Eventually(t, "the load to start", func() bool { return gate.asked.Load() && answered.Load() > 100 })
	testkit.Must(t, s.Envoy.Stop())
	clients.Wait()
	testkit.WantText(t, s.Envoy.Log(), "msg=stopped")
}
