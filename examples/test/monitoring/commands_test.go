//go:build !short

package monitoring

import (
	"fmt"
	"maps"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// sleepUntilPropagated waits out the time in which a reset or a block is promised to
// reach every replica. Polling would pass however late it came.
func sleepUntilPropagated() { time.Sleep(2 * time.Second) }

func TestUsageShowsTheSharedCountAndSpendsNothing(t *testing.T) {
	t.Parallel()
	s := newEnv(t, 2, stack.NewKey("cron", "acme"), stack.NewKey("web", "acme"))
	s.expect("cron", statuses{200: 4})
	s.expect("web", statuses{200: 3})
	for i := range 8 {
		if got := s.used(i%2, "cron"); !maps.Equal(got, map[string]int{"key": 4, "account": 7}) {
			t.Fatalf("replica %d says that the key used %v", i%2, got)
		}
	}
	if got := s.used(1, "--account", "acme"); !maps.Equal(got, map[string]int{"account": 7}) {
		t.Errorf("the account used %v", got)
	}
	s.expect("cron", statuses{200: 6, 429: 4})
}

func TestTopNamesTheRunawayAndSaysWhoseTrafficItIs(t *testing.T) {
	t.Parallel()
	s := newEnv(t, 2, stack.NewKey("cron", "acme"), stack.NewKey("web", "acme"))
	s.expect("web", statuses{200: 4})
	s.expect("cron", statuses{200: 10, 429: 30})
	for replica := range s.Replicas {
		lines := strings.Split(s.command(replica, "top"), "\n")
		testkit.WantText(t, lines[0], "one replica")
		testkit.WantText(t, strings.Join(strings.Fields(lines[2]), " "), "cron acme 20 15 10/10 api.key")
	}
}

func TestResetsAndBlocksHoldOnEveryReplica(t *testing.T) {
	t.Parallel()
	s := newEnv(t, 2, stack.NewKey("cron", "acme"), stack.NewKey("web", "acme"))
	for _, id := range []string{"cron", "web", "remote"} {
		s.expect(id, statuses{200: 10, 429: 4})
	}

	s.command(0, "reset", "cron")
	s.command(1, "reset", "remote")
	sleepUntilPropagated()
	s.expect("cron", statuses{200: 10, 429: 4})
	s.expect("remote", statuses{200: 10, 429: 4})
	s.expect("web", statuses{429: 4})
	if got := s.used(1, "cron")["account"]; got != 30 {
		t.Errorf("after a key's reset its account has used %d, want 30", got)
	}

	s.command(1, "reset", "--account", "acme")
	s.command(0, "reset", "--account", "far")
	testkit.WantText(t, s.command(0, "block", "cron"), "Blocked key cron", "stopgap", "keys file")
	testkit.WantText(t, s.command(1, "block", "remote", "--for", "1h"), "Blocked key remote")
	sleepUntilPropagated()
	s.expect("cron", statuses{401: 4})
	s.expect("remote", statuses{401: 4})
	s.expect("web", statuses{200: 10, 429: 4})

	s.command(1, "unblock", "cron")
	s.command(0, "unblock", "remote")
	sleepUntilPropagated()
	s.expect("cron", statuses{200: 10, 429: 4})
	s.expect("remote", statuses{200: 10, 429: 4})
}

func TestALookedUpKeyCanBeStoppedFromAReplicaThatNeverSawIt(t *testing.T) {
	t.Parallel()
	s := newEnv(t, 2, stack.NewKey("web", "acme"))
	s.expect("remote", statuses{200: 1})
	unaware := int(s.decided()[0])

	if _, err := s.Replicas[unaware].Command(t.Context(), "usage", "remote"); err == nil {
		t.Error("usage gave figures for a key whose account it can't know")
	}
	if got := s.used(unaware, "remote", "--account", "far"); got["key"] != 1 {
		t.Errorf("told the account, usage gives %v", got)
	}
	testkit.WantText(t, s.command(unaware, "reset", "remote"), "UNCONFIRMED")
	testkit.WantText(t, s.command(unaware, "block", "remote"), "UNCONFIRMED")
	sleepUntilPropagated()
	s.expect("remote", statuses{401: 4})
	s.command(unaware, "unblock", "remote")
	sleepUntilPropagated()
	s.expect("remote", statuses{200: 10, 429: 4})
}

func flush(s env) {
	conn, err := net.Dial("tcp", s.Memcached[0].Addr)
	testkit.Must(s.t, err)
	defer conn.Close()
	fmt.Fprint(conn, "flush_all\r\n")
	_, err = fmt.Fscanf(conn, "OK")
	testkit.Must(s.t, err)
}

func restart(s env) { testkit.Must(s.t, s.Memcached[0].Restart()) }

func TestResetsAndBlocksOutliveMemcachedsContents(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(env){"flush": flush, "restart": restart} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newEnv(t, 2, stack.NewKey("leaked", "acme"), stack.NewKey("forgiven", "acme"), stack.NewKey("cleared", "acme"))
			// Both replicas now hold a backup that says "spent".
			s.expect("forgiven", statuses{200: 10, 429: 4})
			s.expect("remote", statuses{200: 4})
			s.command(0, "reset", "forgiven")
			for _, id := range []string{"leaked", "remote", "cleared"} {
				s.command(0, "block", id)
			}
			s.command(1, "unblock", "cleared")
			sleepUntilPropagated()

			lose(s)
			s.expect("leaked", statuses{401: 4})
			sleepUntilPropagated()
			s.awaitMetric("cupo_memcached_up", 1)
			s.expect("forgiven", statuses{200: 10, 429: 4})

			// New processes know only what the old ones put back.
			sleepUntilPropagated()
			for _, replica := range s.Replicas {
				replica.Kill()
			}
			testkit.Must(t, s.AwaitHealthy(0))
			for _, replica := range s.Replicas {
				testkit.Must(t, replica.Start())
			}
			testkit.Must(t, s.AwaitHealthy(2))
			s.expect("leaked", statuses{401: 4})
			s.expect("remote", statuses{401: 4})
			s.expect("cleared", statuses{200: 4})
			s.expect("forgiven", statuses{429: 4})
		})
	}
}

func TestWhileMemcachedIsDownCommandsSaySoAndABlockSpreadsLater(t *testing.T) {
	t.Parallel()
	s := newEnv(t, 2, stack.NewKey("leaked", "acme"))
	s.expect("leaked", statuses{200: 1})
	served := int(s.decided()[1])
	s.Memcached[0].Kill()
	testkit.WantText(t, s.command(served, "usage", "leaked", "--json"), `"used":1`, "memcached is unreachable")
	testkit.WantText(t, s.command(served, "top"), "1/10 api.key")

	_, err := s.Replicas[0].Command(t.Context(), "block", "leaked")
	testkit.WantText(t, fmt.Sprint(err), "exit status 1", "only on this replica")
	s.expect("leaked", statuses{200: 2, 401: 2})

	testkit.Must(t, s.Memcached[0].Start())
	s.awaitMetric("cupo_memcached_up", 1)
	sleepUntilPropagated()
	s.expect("leaked", statuses{401: 4})
}

func TestAMistypedIDOrAMissingTokenExits1(t *testing.T) {
	t.Parallel()
	s := env{t: t, Stack: stacktest.Start(t, stack.Options{Keys: stack.KeysYAML(stack.NewKey("cron", "acme"))})}
	for _, args := range [][]string{
		{"usage", "crom"}, {"usage", "--account", "crom"}, {"reset", "crom"}, {"reset", "--account", "crom"}, {"block", "crom"}, {"unblock", "crom"},
	} {
		out, err := s.Replicas[0].Command(t.Context(), args...)
		testkit.WantText(t, fmt.Sprint(err), "exit status 1", `"crom"`)
		if out != "" {
			t.Errorf("cupo %v prints %q", args, out)
		}
	}
	_, err := s.Cupo(t.Context(), "", "block", "cron", "--admin", s.Replicas[0].Admin)
	testkit.WantText(t, fmt.Sprint(err), "exit status 1", "--admin-token-file")
	s.expect("cron", statuses{200: 1})

	out, err := s.Cupo(t.Context(), "", "usage", "cron", "--admin", s.Replicas[0].Admin)
	testkit.Must(t, err)
	testkit.WantText(t, strings.Join(strings.Fields(out), " "), "key cron, account acme", "tiered key 300 1 299", "calendar key 60 0 60")
}
