//go:build !short

package stack_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

var key = stack.Key{ID: "one", Account: "acme", Secret: "secret", Fields: "limits: {tiered.key: 5}"}

func wantRemaining(t *testing.T, s *stack.Stack, want string) {
	t.Helper()
	reply := testkit.Get(t, s.URL(), "X-API-Key", key.Secret)
	if got := reply.Header.Get("RateLimit-Remaining"); got != want {
		t.Fatalf("got %d with %q remaining, want %s", reply.Status, got, want)
	}
}

func TestAReplicaStartedAgainFindsItsCountsInTheNodeThatViaNamed(t *testing.T) {
	other := tool.MemcachedFor(t)
	s := stacktest.Start(t, stack.Options{
		Keys: stack.KeysYAML(key), Env: []string{"CUPO_DRAIN=0s"},
		Via: func(int, string) (string, error) { return other.Addr, nil },
	})
	s.Memcached[0].Kill()
	wantRemaining(t, s, "4")

	replica := s.Replicas[0]
	testkit.Must(t, replica.Stop())
	testkit.Must(t, s.AwaitHealthy(0))
	testkit.Must(t, replica.Start())
	testkit.Must(t, s.AwaitHealthy(1))
	wantRemaining(t, s, "3")
}

func TestCloseReportsACrashAndLeavesNothingBehind(t *testing.T) {
	s, err := stack.Start(stacktest.WithDefaults(stack.Options{Keys: stack.KeysYAML(key), Replicas: 2}))
	testkit.Must(t, err)
	testkit.Must(t, s.Replicas[1].Signal(syscall.SIGQUIT))
	<-s.Replicas[1].Ended()

	if err := s.Close(); err == nil || !strings.Contains(err.Error(), "cupo ended badly") {
		t.Errorf("got %v, want the crash", err)
	}
	for _, addr := range []string{s.Envoy.Addr, s.Replicas[0].Addr, s.Memcached[0].Addr} {
		if tool.Accepts(addr) {
			t.Errorf("%s is still served", addr)
		}
	}
	if _, err := os.Stat(s.Dir); err == nil {
		t.Errorf("%s is still there", s.Dir)
	}
}

func TestAStackThatCannotStartGivesCuposOwnComplaint(t *testing.T) {
	_, err := stack.Start(stack.Options{Keys: "keyz: []\n"})
	if err == nil || !strings.Contains(err.Error(), "keys.yaml:1") {
		t.Fatalf("got %v", err)
	}
}
