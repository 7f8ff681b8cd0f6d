package module

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

// echoPath refuses a path that ends in 0, and names the path in the reply.
func echoPath(_ context.Context, req *check.Request, out *check.Reply) {
	runtime.Gosched()
	out.Client.Add("path", req.Path)
	if strings.HasSuffix(req.Path, "0") {
		out.Status = http.StatusTooManyRequests
	}
}

func TestEveryRequestThatStaysGetsItsOwnAnswerOnceWhicheverOthersLeave(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		e := newFakeEnvoy(t, time.Hour, echoPath)
		var all []*fakeExchange
		closeRecent := func() { all[max(0, len(all)-1-random.IntN(8))].close() }
		for n := range 300 {
			x := e.send(fmt.Sprint("/", n))
			all = append(all, x)
			switch random.IntN(6) {
			case 0:
				closeRecent()
			case 1: // Envoy 1.39 closes streams from within an answer
				x.onAnswer = func() { x.close(); closeRecent() }
			case 2:
				x.onAnswer = x.stream.ResponseHeaders
			case 3:
				e.runUntil("one turn", func() bool { return true })
			}
		}
		e.runUntil("every answer", func() bool {
			return !slices.ContainsFunc(all, func(x *fakeExchange) bool { return !x.closed && x.status == 0 })
		})
		for _, x := range all {
			if !x.closed {
				if x.stream.ResponseHeaders(); x.client["path"] != x.path || (x.status == 429) != strings.HasSuffix(x.path, "0") {
					t.Fatalf("seed %d: %s got %d with %v", seed, x.path, x.status, x.client)
				}
			}
			if x.close(); !x.deleted.Load() {
				t.Fatalf("seed %d: the scheduler of %s was never deleted", seed, x.path)
			}
		}
		testkit.Eventually(t, "no decision to be in progress", func() bool { return e.filter.inProgress.Load() == 0 })
	}
}

func TestARequestIsAnsweredThoughTheOneThatAskedForTheTurnHasLeft(t *testing.T) {
	e := newFakeEnvoy(t, time.Hour, echoPath)
	carrier, other := e.send("/1"), e.send("/2")
	carrier.close()
	if got := e.await(other); got != 200 {
		t.Errorf("got %d", got)
	}
}

func TestADecisionIsCancelledWhenItsClientLeavesOrEnvoyAnswersFirst(t *testing.T) {
	for name, end := range map[string]func(*fakeExchange){
		"the client leaves": (*fakeExchange).close,
		"Envoy answers":     func(x *fakeExchange) { x.stream.ResponseHeaders() },
	} {
		e := newFakeEnvoy(t, time.Hour, func(ctx context.Context, _ *check.Request, _ *check.Reply) { <-ctx.Done() })
		x := e.send("/")
		e.runUntil("the decision to start", func() bool { return e.filter.inProgress.Load() == 1 })
		end(x)
		e.runUntil("the decision to end once "+name, func() bool { return e.filter.inProgress.Load() == 0 })
		if x.status != 0 {
			t.Errorf("%s: the module answered %d", name, x.status)
		}
	}
}

func TestADecisionThatIgnoresItsDeadlineIsA503AndItsLateReplyReachesNobody(t *testing.T) {
	release, deadlines := make(chan struct{}), make(chan bool, 1)
	e := newFakeEnvoy(t, time.Millisecond, func(ctx context.Context, req *check.Request, out *check.Reply) {
		if req.Path == "/slow" {
			<-release
			_, hasDeadline := ctx.Deadline()
			deadlines <- hasDeadline && ctx.Err() != nil
		}
		out.Upstream.Add("path", req.Path)
	})
	slow := e.send("/slow")
	if got := e.await(slow); got != 503 || slow.client["retry-after"] != "1" {
		t.Errorf("got %d with %v", got, slow.client)
	}
	slow.close()

	e.filter.timeout = time.Hour
	next := e.send("/next")
	close(release)
	if got := e.await(next); got != 200 || next.upstream["path"] != "/next" || !<-deadlines {
		t.Errorf("the next request got %d with %v, or the slow one's context had not ended", got, next.upstream)
	}
}

func TestRequestsBeyondTheBoundAreShedEvenIfTheEarlierClientsHaveLeft(t *testing.T) {
	release := make(chan struct{})
	e := newFakeEnvoy(t, time.Hour, func(context.Context, *check.Request, *check.Reply) { <-release })
	e.filter.inProgress.Store(maxInProgress - 1)
	last := e.send("/last")
	e.runUntil("the decision to start", func() bool { return e.filter.inProgress.Load() == maxInProgress })
	last.close()
	if got := e.await(e.send("/one-more")); got != 503 || e.refused[extauthz.Overloaded].Load() != 1 {
		t.Errorf("got %d, and %d counted as shed", got, e.refused[extauthz.Overloaded].Load())
	}
	close(release)
	e.runUntil("the decision to end", func() bool { return e.filter.inProgress.Load() < maxInProgress })
	if got := e.await(e.send("/later")); got != 200 {
		t.Errorf("afterwards, got %d", got)
	}
}

func TestAPanicOnTheWorkerIsA500ForThatRequestAlone(t *testing.T) {
	e := newFakeEnvoy(t, time.Hour, echoPath)
	before, broken, after := e.send("/1"), e.send("/panic"), e.send("/2")
	broken.close()
	if got := []int{e.await(before), broken.status, e.await(after)}; !slices.Equal(got, []int{200, 500, 200}) || e.refused[extauthz.Internal].Load() != 1 {
		t.Errorf("got %v, and %d counted", got, e.refused[extauthz.Internal].Load())
	}
}

func TestTheSourceIsNeverAnAddressFromAHeader(t *testing.T) {
	for _, c := range []struct{ remote, socket, want string }{
		{"192.0.2.1:4711", "192.0.2.1:4711", "192.0.2.1"},
		{"[2001:db8::1]:4711", "", "2001:db8::1"},
		{"192.0.2.1:4711", "10.0.0.1:80", "192.0.2.1"}, // the PROXY protocol
		{"203.0.113.9:0", "10.0.0.1:80", "10.0.0.1"},
		{"203.0.113.9:0", "", unknownPeer},
		{"203.0.113.9:0", "/run/envoy.sock", ""},
		{"/run/envoy.sock", "/run/envoy.sock", ""},
	} {
		if got := peerAddress(&fakeExchange{remote: c.remote, socket: c.socket}); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
