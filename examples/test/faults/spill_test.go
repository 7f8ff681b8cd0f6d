//go:build !short

package faults

import (
	"net/http"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// An account's item has room for about 50 sliding counters of 300, so a later key gets an
// item of its own. A replica whose copy is from before that opens the key's counter in the
// account's item, and must not hide the other one when it writes the copy back.
func TestAnOldCopyOfAWideAccountGivesASpentKeyNoNewQuota(t *testing.T) {
	t.Parallel()
	s, links := startLinked(t, stack.Options{Replicas: 2, NoEnvoy: true, Keys: keysYAML(keyCount, keyCount)})
	stale, other, late := s.direct[0], s.direct[1], get("wide", key(keyCount-1))
	stale.spends(get("wide", key(0)), 300, 299)
	for i := 1; i < keyCount-1; i++ {
		other.spends(get("wide", key(i)), 300, 299)
	}
	wantStatuses(t, askAll(301, 8, func(int) Answer { return other.ask(late) }), 300, 1)
	if items := len(itemsOf(t, s.Memcached[0], "wide")); items < 2 {
		t.Fatalf("the account is in %d items: it did not spill", items)
	}

	links[0].proxy.Stop()
	s.awaitNodes(0, 0)
	stale.spends(late, 300, 299)
	testkit.Must(t, links[0].proxy.Start())
	s.awaitRefill(0)
	for _, c := range []client{other, stale, s.addReplica()} {
		c.want(late, http.StatusTooManyRequests, 0)
	}
}
