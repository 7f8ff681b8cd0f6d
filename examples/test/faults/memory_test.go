//go:build !short

package faults

import (
	"fmt"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// wantWithinAMegabyte checks a replica that has --counter-memory 1, and has met more than that holds.
func (s *env) wantWithinAMegabyte(replica int) {
	s.t.Helper()
	if held, evicted := s.metric(replica, "cupo_item_bytes"), s.metric(replica, "cupo_evictions_total"); held > 5<<20/4 || evicted == 0 {
		s.t.Errorf("the replica holds %d bytes, and has evicted %d items", held, evicted)
	}
}

func TestCounterMemoryIsBoundedForSubjectsThatHaveAKey(t *testing.T) {
	t.Parallel()
	const subjects = 4200
	for name, c := range map[string]struct {
		options stack.Options
		request func(n int) driver.Request
	}{
		"looked-up keys": {
			stack.Options{Keys: stack.KeysYAML(), Config: config + backendOf(t, subjects)},
			func(n int) driver.Request { return get("per-key", key(n)) },
		},
		"header values that one key invents": {
			stack.Options{},
			func(n int) driver.Request {
				r := get("per-device", key(0))
				r.Headers = append(r.Headers, driver.Header{Name: "x-device", Value: fmt.Sprint(n)})
				return r
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.options.NoEnvoy, c.options.Flags = true, []string{"--counter-memory", "1"}
			s := start(t, c.options)
			result, err := driver.GRPC(t.Context(), driver.ExtAuthz, driver.Load{
				Addrs: []string{s.Replicas[0].Addr}, Conns: 1, Streams: 16, Count: subjects, Duration: 3 * longTimeout, Timeout: longTimeout,
				Request: func(buf []byte, n int) []byte { return append(buf, c.request(n).Check()...) },
			})
			testkit.Must(t, err)
			wantStatuses(t, result.Statuses, subjects, 0)
			s.wantWithinAMegabyte(0)
		})
	}
}
