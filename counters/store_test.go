package counters_test

import (
	"errors"
	"strconv"
	"testing"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

// These tests hold every kind of store to the assumptions written on counters.Store.

func wantSwap(t *testing.T, s counters.Store, want bool, value string, replaces counters.Version) counters.Version {
	t.Helper()
	swapped, after, err := s.Swap("item", counters.Write{Value: []byte(value), Replaces: replaces, ReadBack: true})
	if err != nil || swapped != want || swapped != (string(after.Value) == value) {
		t.Fatalf("writing %q: swapped %t, read back %q, %v; want %t", value, swapped, after.Value, err, want)
	}
	return after.Version
}

func wantValue(t *testing.T, s counters.Store, want string) {
	t.Helper()
	got, err := s.Get("item")
	if err != nil || string(got.Value) != want || (got.Version.Token == 0) != (want == "") || got.Version.Session != s.Session() {
		t.Fatalf("read %q at %+v, %v; want %q in session %d", got.Value, got.Version, err, want, s.Session())
	}
}

func TestStoreSwapsOnlyTheCurrentVersion(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		s := c.store()
		wantValue(t, s, "")
		first := wantSwap(t, s, true, "one", counters.Version{})
		wantSwap(t, s, false, "again", counters.Version{})
		second := wantSwap(t, s, true, "two\r\nEND\r\n", first)
		wantSwap(t, s, true, "one", second)
		wantSwap(t, s, false, "the same bytes are another version", first)
		wantValue(t, c.store(), "one")
	})
}

func TestStoreAppendsOnlyToAValueAndChangesItsVersion(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		s := c.store()
		if appended, after, err := s.Append("item", []byte("x")); appended || after.Version.Token != 0 || err != nil {
			t.Fatalf("appended %t to nothing, read back %+v, %v", appended, after, err)
		}
		first := wantSwap(t, s, true, "one", counters.Version{})
		appended, after, err := s.Append("item", []byte("+"))
		if !appended || string(after.Value) != "one+" || err != nil {
			t.Fatalf("appended %t, read back %q, %v", appended, after.Value, err)
		}
		wantSwap(t, s, false, "stale", first)
		wantSwap(t, s, true, "two", after.Version)
	})
}

func TestStoreKeepsNoSlice(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		s, value := c.store(), []byte("one")
		_, after, err := s.Swap("item", counters.Write{Value: value, ReadBack: true})
		testkit.Must(t, err)
		clear(value)
		clear(after.Value)
		wantValue(t, s, "one")
	})
}

func TestStoreLosesAValueWithItsVersion(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		s := c.store()
		lost := wantSwap(t, s, true, "one", counters.Version{})
		c.flush()
		wantSwap(t, s, false, "two", lost)
		wantSwap(t, s, true, "three", counters.Version{})
		wantSwap(t, s, false, "four", lost)
	})
}

func TestStoreStartsASessionAfterARestartWhereOldTokensMatchNothing(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		s := c.store()
		old := wantSwap(t, s, true, "old", counters.Version{})
		c.kill()
		if _, err := s.Get("item"); err == nil {
			t.Fatal("a dead node answered")
		}
		testkit.Eventually(t, "the session ends", func() bool { return s.Session() == 0 })
		if _, _, err := s.Append("item", []byte("x")); !errors.Is(err, counters.ErrNotSent) {
			t.Errorf("a write to a node that is down: got %v, want ErrNotSent", err)
		}
		c.revive()
		for s.Session() == 0 {
			<-s.Changed()
		}
		wantValue(t, s, "")
		old.Token = wantSwap(t, s, true, "new", counters.Version{}).Token
		wantSwap(t, s, false, "stale", old)
	})
}

func TestStoreLosesNoConcurrentSwap(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		stores := []counters.Store{c.store(), c.store()}
		atOnce(40, func(i int) {
			for s, swapped := stores[i%2], false; !swapped; {
				read, err := s.Get("item")
				if err == nil {
					n, _ := strconv.Atoi(string(read.Value)) // no value is 0
					swapped, _, err = s.Swap("item", counters.Write{Value: []byte(strconv.Itoa(n + 1)), Replaces: read.Version})
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
		wantValue(t, stores[0], "40")
	})
}
