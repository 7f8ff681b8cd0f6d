//go:build !short

package faults

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2/toxics"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// Nothing can finish while the node is frozen, so the first reply is a shed request's.
func TestPastItsLongestQueueAReplicaShedsThenRecoversWithATrueCount(t *testing.T) {
	t.Parallel()
	const burst = 10_500
	s := start(t, stack.Options{NoEnvoy: true})
	testkit.Must(t, s.Memcached[0].Freeze())
	thaw := sync.OnceValue(s.Memcached[0].Thaw)
	check := get("roomy", key(0)).Check()
	result, err := driver.GRPC(t.Context(), driver.ExtAuthz, driver.Load{
		Addrs: []string{s.Replicas[0].Addr}, Conns: 1, Streams: burst, Count: burst, Duration: longTimeout, Timeout: 2 * longTimeout,
		Request: func(buf []byte, _ int) []byte { return append(buf, check...) },
		Reply:   func(int, []byte) { _ = thaw() },
	})
	testkit.Must(t, err)
	testkit.Must(t, thaw())
	passed, shed := result.Statuses[http.StatusOK], result.Statuses[http.StatusServiceUnavailable]
	if shed == 0 || passed == 0 || passed+shed != burst {
		t.Fatalf("statuses are %v, and %d failed: %s", result.Statuses, result.Failed, result.Failure)
	}
	s.direct[0].spends(get("roomy", key(0)), roomy-passed, roomy-passed-10)
}

// One Envoy worker takes longer over these clients than cupo does.
func TestABusyEnvoyMakesCupoShedNothing(t *testing.T) {
	s := start(t, stack.Options{})
	request := get("roomy", key(0)).HTTP()
	const clients, requests = 4000, 12_000
	result, err := driver.HTTP(t.Context(), driver.Load{
		Addrs: []string{s.Envoy.Addr}, Conns: 1, Streams: clients, Count: requests, Duration: longTimeout,
		Request: func(buf []byte, _ int) []byte { return append(buf, request...) },
	})
	testkit.Must(t, err)
	if shed := s.metric(0, "cupo_errors_total"); shed != 0 || result.Statuses[http.StatusOK] != requests {
		t.Errorf("%d were shed; statuses are %v, and %d failed: %s", shed, result.Statuses, result.Failed, result.Failure)
	}
}

func TestRequestsThatExpireInTheQueueAreNotCharged(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{NoEnvoy: true})
	c, r := s.direct[0], get("local", key(0))
	c.spends(r, 60, 50)
	testkit.Must(t, s.Memcached[0].Freeze())
	for range 10 {
		if answer, _ := c.within(50*time.Millisecond, r); answer.Status == http.StatusOK {
			t.Fatal("a request passed without memcached")
		}
	}
	testkit.Eventually(t, "an answer that follows their cancellations", func() bool {
		answer, _ := c.within(longTimeout, get("local", "made-up")) // it may be shed, after calls that were late
		return answer.Status == http.StatusUnauthorized
	})
	testkit.Must(t, s.Memcached[0].Thaw())
	c.awaitRemaining("local", key(0), 50) // the first one's write was on its way, and is refunded
}

func TestAFloodOfSubjectsIsBoundedAddsNoSeriesAndSparesKnownKeys(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{NoEnvoy: true, MemcachedFlags: smallNode, Flags: []string{"--counter-memory", "1"}})
	s.direct[0].spends(get("local", key(0)), 60, 10)
	flooded := 0
	flood := func(subjects int) (series int) {
		result, err := driver.GRPC(t.Context(), driver.ExtAuthz, driver.Load{
			Addrs: []string{s.Replicas[0].Addr}, Count: subjects, Duration: longTimeout, Timeout: longTimeout,
			Request: Guests(flooded),
		})
		testkit.Must(t, err)
		if flooded += subjects; result.Statuses[http.StatusOK] != subjects {
			t.Fatalf("statuses are %v, and %d failed: %s", result.Statuses, result.Failed, result.Failure)
		}
		page, err := s.Replicas[0].Get("/metrics")
		testkit.Must(t, err)
		return strings.Count(page, "\ncupo_")
	}
	series := flood(100)
	testkit.EventuallyWithin(t, longTimeout, "the flood to evict the key's item", func() bool {
		if now := flood(4000); now != series {
			t.Fatalf("there were %d series, and now there are %d", series, now)
		}
		return len(itemsOf(t, s.Memcached[0], "local")) == 0
	})
	s.wantWithinAMegabyte(0)
	s.direct[0].hasLeft(get("local", key(0)), 10)
}

// casSpoiler is a toxic that spoils the token of every cas, as if another replica
// always wrote first.
type casSpoiler struct{}

var casToken = regexp.MustCompile(`(?m)^(cas \S+ \d+ \d+ \d+) \d+`)

func init() { toxics.Register("outrun", new(casSpoiler)) }

func (*casSpoiler) Pipe(stub *toxics.ToxicStub) {
	for {
		select {
		case <-stub.Interrupt:
			return
		case chunk := <-stub.Input:
			if chunk == nil {
				stub.Close()
				return
			}
			chunk.Data = casToken.ReplaceAll(chunk.Data, []byte("$1 999999999"))
			stub.Output <- chunk
		}
	}
}

// Requests go to the item's log until that is full, and then nothing can be written.
func TestEndlessConflictsAreA503AndNotAnOutage(t *testing.T) {
	t.Parallel()
	s, links := startLinked(t, stack.Options{})
	testkit.Must(t, links[0].add("outrun", "upstream", ""))
	r, passed := get("roomy", key(0)), 0
	answer := s.byEnvoy.ask(r)
	for ; answer.Status == http.StatusOK && passed < 1000; answer = s.byEnvoy.ask(r) {
		passed++
	}
	if up, local := s.metric(0, "cupo_memcached_up"), s.metric(0, "cupo_local_decisions_total"); answer.Status != http.StatusServiceUnavailable || up != 1 || local != 0 {
		t.Fatalf("after %d passed: %+v, with %d nodes up and %d local decisions", passed, answer, up, local)
	}
	links[0].Restore()
	if answer = s.byEnvoy.ask(r); answer.Status != http.StatusOK || answer.Remaining != roomy-passed-1 {
		t.Errorf("after %d passed and the conflicts ended: %+v", passed, answer)
	}
}
