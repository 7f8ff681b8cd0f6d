package memcached

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// Tests that start a memcached are named TestRealNode_..., and -short does not select them.
// The suite that every counters.Store must pass is in package counters.
func TestMain(m *testing.M) {
	flag.Parse()
	if skip := flag.Lookup("test.skip").Value; testing.Short() {
		if err := skip.Set(strings.TrimSuffix("^TestRealNode_|"+skip.String(), "|")); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// open connects with a timeout that a crowded test machine cannot reach, unless one is given.
func open(t *testing.T, o Options) *Pool {
	t.Helper()
	if o.Timeout == 0 {
		o.Timeout = time.Minute
	}
	o.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	p, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func waitFor(t *testing.T, p *Pool, up bool) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint("the node to be up: ", up), func() bool { return p.Nodes()[0].Up == up })
}

func wantSwap(t *testing.T, p *Pool, want bool, value string, replaces counters.Version) counters.Stored {
	t.Helper()
	swapped, after, err := p.nodes[0].Swap("item", counters.Write{Value: []byte(value), Replaces: replaces, ReadBack: true})
	if err != nil || swapped != want || swapped && string(after.Value) != value {
		t.Fatalf("writing %q: swapped %t, read back %q, %v; want %t", value, swapped, after.Value, err, want)
	}
	return after
}

func TestRealNode_EachOfManyCallersGetsItsOwnReply(t *testing.T) {
	p := open(t, Options{Nodes: []string{tool.MemcachedFor(t).Addr, tool.MemcachedFor(t).Addr}})
	var all sync.WaitGroup
	for caller := range 100 {
		all.Go(func() {
			name, node := fmt.Sprint("item", caller), p.nodes[caller%2]
			var last counters.Stored
			for i := range 20 {
				value := bytes.Repeat(fmt.Append(nil, caller, i), 1+caller*caller/4)
				swapped, after, err := node.Swap(name, counters.Write{Value: value, Replaces: last.Version, ReadBack: i%2 == 0})
				if last = after; i%2 == 1 && err == nil {
					last, err = node.Get(name)
				}
				if !swapped || err != nil || !bytes.Equal(last.Value, value) {
					t.Errorf("caller %d, write %d: swapped %t, %d bytes back, %v", caller, i, swapped, len(last.Value), err)
					return
				}
			}
		})
	}
	all.Wait()
}

func TestRealNode_AFrozenNodeFailsItsCallersThenIsSkippedUntilItThaws(t *testing.T) {
	server := tool.MemcachedFor(t)
	p := open(t, Options{Nodes: []string{server.Addr}, Timeout: DefaultTimeout})
	waitFor(t, p, true)
	if err := server.Freeze(); err != nil {
		t.Fatal(err)
	}
	for range 1000 { // the signal takes a moment
		if _, err := p.nodes[0].Get("item"); err != nil {
			break
		}
	}
	waitFor(t, p, false)
	if _, err := p.nodes[0].Get("item"); !errors.Is(err, counters.ErrNotSent) || !strings.Contains(p.Nodes()[0].Error, "silent") {
		t.Errorf("got %v, with the node %+v", err, p.Nodes()[0])
	}
	if err := server.Thaw(); err != nil {
		t.Fatal(err)
	}
	waitFor(t, p, true)
}

func TestRealNode_ASilentNodeHasTheOthersProbed(t *testing.T) {
	servers := []*tool.Memcached{tool.MemcachedFor(t), tool.MemcachedFor(t)}
	p := open(t, Options{Nodes: []string{servers[0].Addr, servers[1].Addr}, Timeout: time.Second})
	testkit.Must(t, errors.Join(servers[1].Freeze(), servers[0].Freeze()))
	testkit.Eventually(t, "the first node to fail", func() bool { _, err := p.nodes[0].Get("item"); return err != nil })
	testkit.Eventually(t, "the second, which nobody has used, to be down", func() bool { return !p.Nodes()[1].Up })
}

func TestRealNode_APoolOpensWithItsNodeDown(t *testing.T) {
	server := tool.MemcachedFor(t)
	server.Kill()
	p := open(t, Options{Nodes: []string{server.Addr}})
	waitFor(t, p, false)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	waitFor(t, p, true)
	wantSwap(t, p, true, "one", counters.Version{})
}

func TestRealNode_ANodeWithoutCASIsDownAndSaysWhy(t *testing.T) {
	state := open(t, Options{Nodes: []string{tool.MemcachedFor(t, "-C").Addr}}).Nodes()[0]
	if state.Up || !strings.Contains(state.Error, "without -C") {
		t.Errorf("the node is %+v", state)
	}
}

func TestRealNode_PrefixesShareNothing(t *testing.T) {
	nodes := []string{tool.MemcachedFor(t).Addr}
	wantSwap(t, open(t, Options{Nodes: nodes}), true, "one", counters.Version{})
	wantSwap(t, open(t, Options{Nodes: nodes, Prefix: "staging"}), true, "two", counters.Version{})
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]Options{
		"no memcached node": {},
		"named twice":       {Nodes: []string{"localhost:1", " localhost:1"}},
		`prefix "a b"`:      {Nodes: []string{"localhost:1"}, Prefix: "a b"},
	} {
		if _, err := Open(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLifetimesArePaddedAndLongOnesBecomeDates(t *testing.T) {
	now := func() time.Time { return time.Unix(1_800_000_000, 0) }
	const day = 24 * time.Hour
	for life, want := range map[time.Duration]int32{0: 0, time.Second: 4, 30 * day: 1_800_000_000 + 31*86400, 5000 * day: 0} {
		if got := expiration(life, now); got != want {
			t.Errorf("expiration(%s) = %d, want %d", life, got, want)
		}
	}
}
