//go:build !short

package faults

import (
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
	"github.com/cupo-ratelimit/cupo/extauthz/grpcserver"
	"github.com/cupo-ratelimit/cupo/extauthz/replica"
)

// replicaAhead adds a replica whose clock leads. It runs in this process, as a
// child's clock can't be set.
func (s *env) replicaAhead(lead time.Duration) client {
	t := s.t
	t.Helper()
	ahead, err := replica.New(replica.Config{Now: func() time.Time { return time.Now().Add(lead) }, Flags: replica.Flags{
		Config: s.Path(stack.ConfigFile), Keys: s.Path(stack.KeysFile), Admin: "127.0.0.1:0", LogLevel: "error",
		Store: replica.StoreFlags{Memcached: []string{s.Memcached[0].Addr}, MemcachedTimeout: longTimeout},
	}})
	testkit.Must(t, err)
	t.Cleanup(ahead.Close)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	grpc := grpcserver.New(ahead, grpcserver.Options{Log: ahead.Log})
	go grpc.Serve(listener) //nolint:errcheck // the calls would fail
	t.Cleanup(func() { grpc.Drain(t.Context(), 0) })
	return clientOf(t, listener.Addr().String())
}

// wantWindows asks the clients in turn until they have seen n windows open, under
// a limit of 3. Within a window Remaining must count down, and no window may
// open more than early before its time, however many came before it.
func wantWindows(t *testing.T, n int, window, early time.Duration, r driver.Request, clients ...client) {
	t.Helper()
	const limit, grain = 3, 2 * time.Millisecond // cupo keeps time in milliseconds
	var opened []time.Time
	turn, last := 0, 0
	testkit.Eventually(t, "the windows to turn", func() bool {
		turn++
		sent := time.Now()
		switch answer := clients[turn%len(clients)].ask(r); answer {
		case Answer{http.StatusOK, limit - 1}:
			for i, earlier := range opened {
				if gap, least := time.Since(earlier), time.Duration(len(opened)-i)*(window-grain)-early; gap < least {
					t.Fatalf("window %d opened %s after window %d, want at least %s", len(opened), gap, i, least)
				}
			}
			opened, last = append(opened, sent), answer.Remaining
		case Answer{http.StatusOK, last - 1}:
			last--
		case Answer{http.StatusTooManyRequests, 0}:
			// A refusal may come from a cached copy of the window before this one.
		default:
			t.Fatalf("got %+v after a Remaining of %d", answer, last)
		}
		return len(opened) == n
	})
}

// The windows open 1.25 s apart, so one falls in each quarter of memcached's own second.
func TestAWindowOfASecondIsNeverEndedEarlyByMemcached(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{NoEnvoy: true})
	for i := range 4 {
		sent := time.Now()
		s.direct[0].spends(get("second", key(i)), 3, 2)
		testkit.Eventually(t, "the item to outlast its window", func() bool {
			if len(itemsOf(t, s.Memcached[0], "second")) == 0 && time.Since(sent) < time.Second {
				t.Fatalf("the item was gone after %s", time.Since(sent))
			}
			return time.Since(sent) > 1250*time.Millisecond
		})
		testkit.Must(t, s.store().FlushAll())
	}
}

func TestClocksASecondApartMoveAWindowsEdgeByASecondAtMost(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{NoEnvoy: true})
	wantWindows(t, 4, 2*time.Second, time.Second, get("brief", key(0)), s.replicaAhead(time.Second), s.direct[0])
}

func TestAWriteFromAnHourAheadIsReportedAndLocksNobodyOut(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{NoEnvoy: true})
	ahead, brief := s.replicaAhead(time.Hour), get("brief", key(0))
	ahead.spends(get("local", key(0)), 60, 10)
	s.direct[0].hasLeft(get("local", key(0)), 10)
	stacktest.AwaitLog(t, s.Replicas[0], "check the replicas' time")

	testkit.Eventually(t, "a refusal", func() bool { return ahead.ask(brief).Status == http.StatusTooManyRequests })
	testkit.Eventually(t, "the window to end", func() bool { return s.direct[0].ask(brief).Status == http.StatusOK })
}

func TestAClockFarAheadCostsNoVerdictUnderContention(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Replicas: 2, NoEnvoy: true})
	clients := append([]client{s.replicaAhead(6 * time.Second)}, s.direct...)
	wantStatuses(t, askAll(450, 12, func(n int) Answer { return clients[n%3].ask(get("three-hundred", key(0))) }), 300, 150)
}
