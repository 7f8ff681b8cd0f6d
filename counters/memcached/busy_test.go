package memcached

import (
	"bufio"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// The node finds each key in 40 µs, so the last of the burst waits 200 ms
// through no fault of the node's.
func TestABacklogOfOurOwnIsNotAnOutage(t *testing.T) {
	// No pooled virtualConn may enter or leave the bubble. Two collections empty a sync.Pool.
	emptyPool := func() { runtime.GC(); runtime.GC() }
	emptyPool()
	defer emptyPool()
	synctest.Test(t, func(t *testing.T) {
		const burst = 5000
		ours, theirs := net.Pipe()
		commands := make(chan int, burst)
		go func() {
			defer close(commands)
			for lines := bufio.NewScanner(theirs); lines.Scan(); {
				commands <- strings.Count(lines.Text(), " ")
			}
		}()
		var node sync.WaitGroup
		node.Go(func() {
			for keys := range commands {
				time.Sleep(time.Duration(keys) * 40 * time.Microsecond)
				_, _ = theirs.Write([]byte("END\r\n"))
			}
		})
		p := newPipeline(ours, 1, DefaultTimeout)
		p.start(t.Context())

		var callers sync.WaitGroup
		var failed atomic.Int64
		for range burst {
			callers.Go(func() {
				if _, _, err := p.do(nil, nil, "item"); err != nil {
					failed.Add(1)
				}
			})
		}
		callers.Wait()
		p.fail(net.ErrClosed)
		if err := p.wait(); failed.Load() > 0 {
			t.Errorf("%d commands failed: %v", failed.Load(), err)
		}
		node.Wait()
	})
}

// Each spinner holds the one processor for 10 ms, so every wake-up comes late.
func TestRealNode_ABusyProcessStillConnects(t *testing.T) {
	server := tool.MemcachedFor(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var stop atomic.Bool
	defer stop.Store(true)
	for range 5 {
		go func() {
			for !stop.Load() { //nolint:revive // spinning is the point
			}
		}()
	}
	p := open(t, Options{Nodes: []string{server.Addr}, Timeout: DefaultTimeout})
	waitFor(t, p, true)
}
