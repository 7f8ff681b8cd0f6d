package counters_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

var errInjected = errors.New("injected fault")

// A faultyStore is a real store, with faults and other replicas' requests put in
// at chosen moments. It leaves the item of controls alone.
type faultyStore struct {
	counters.Store
	down, losesReplies atomic.Bool
	lastItem           atomic.Pointer[string]
	beforeSwap         func()
	afterAppend        func() // before the item is read back
	holdAppend         func(deliver func())
}

func (s *faultyStore) Get(name string) (counters.Stored, error) {
	if s.down.Load() {
		return counters.Stored{}, errInjected
	}
	return s.Store.Get(name)
}

func (s *faultyStore) Swap(name string, w counters.Write) (bool, counters.Stored, error) {
	if s.down.Load() {
		return false, counters.Stored{}, counters.ErrNotSent
	}
	if name != "marks" {
		if s.lastItem.Store(&name); s.beforeSwap != nil {
			s.beforeSwap()
		}
	}
	swapped, after, err := s.Store.Swap(name, w)
	if s.losesReplies.Load() {
		return false, counters.Stored{}, errInjected
	}
	return swapped, after, err
}

func (s *faultyStore) Append(name string, suffix []byte) (bool, counters.Stored, error) {
	if s.holdAppend != nil {
		held := slices.Clone(suffix)
		s.holdAppend(func() { _, _, _ = s.Store.Append(name, held) })
		return false, counters.Stored{}, errInjected
	}
	appended, after, err := s.Store.Append(name, suffix)
	if err == nil && s.afterAppend != nil {
		s.afterAppend()
		after, err = s.Store.Get(name)
	}
	return appended, after, err
}

// Changed never fires, so that only requests repair items.
func (*faultyStore) Changed() <-chan struct{} { return nil }

func (c *cluster) faultyReplica() (*counters.Limiter, *faultyStore) {
	store := &faultyStore{Store: c.store()}
	return c.replicaOn(store, c.clock.now), store
}

// sendToLog admits one request on l while rival wins every swap, so that l's
// next commits go to the item's log.
func sendToLog(t *testing.T, l *counters.Limiter, store *faultyStore, rival *counters.Limiter, charge counters.Charge) {
	t.Helper()
	store.beforeSwap = func() { take(t, rival, charge) }
	wantAdmitted(t, 1, 1, inTurn(l), charge)
	store.beforeSwap = nil
}

func TestALostItemIsRefilledEvenByARefusal(t *testing.T) {
	for _, algorithm := range algorithms {
		onEveryNode(t, func(t *testing.T, c *cluster) {
			first, charge := c.replica(), single(meter("key", algorithm, "1h"), "a", 60)
			wantAdmitted(t, 60, 60, inTurn(first), charge)
			c.flush()
			c.clock.pass(sec)
			wantAdmitted(t, 0, 1, inTurn(first), charge)
			wantAdmitted(t, 0, 5, inTurn(c.replica()), charge)
		})
	}
}

func TestTheHigherCountWinsOverAnItemBegunAfterALoss(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		first, second, charge := c.replica(), c.replica(), single(perMinute, "a", 60)
		wantAdmitted(t, 50, 50, inTurn(first), charge)
		c.flush()
		wantAdmitted(t, 5, 5, inTurn(second), charge)
		wantAdmitted(t, 10, 20, inTurn(second, first), charge)
	})
}

func TestAnItemEvictedBetweenReadAndWriteLosesNothing(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		charge := single(perMinute, "a", 5)
		wantAdmitted(t, 2, 2, inTurn(l), charge)
		store.beforeSwap = sync.OnceFunc(c.flush)
		wantAdmitted(t, 1, 1, inTurn(l), charge)
		if n := used(t, c.replica(), charge); n != 3 {
			t.Errorf("the item holds %d, want 3", n)
		}
	})
}

func TestARestartedNodeIsRefilledWithoutARequest(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		first, charge := c.replica(), single(perMinute, "a", 60)
		wantAdmitted(t, 40, 40, inTurn(first), charge)
		c.kill()
		wantAdmitted(t, 20, 30, inTurn(first), charge)
		c.revive()
		testkit.Eventually(t, "the item is refilled", func() bool { return first.Stats().Refills == 1 })
		wantAdmitted(t, 0, 1, inTurn(c.replica()), charge)
	})
}

func TestAfterAnOutageTheCountIsTheSum(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		first, firstStore := c.faultyReplica()
		second, charge := c.replica(), single(perMinute, "a", 60)
		wantAdmitted(t, 10, 10, inTurn(first), charge)
		firstStore.down.Store(true)
		wantAdmitted(t, 20, 20, inTurn(first), charge)
		wantAdmitted(t, 5, 5, inTurn(second), charge)
		if _, err := first.Take(t.Context(), []counters.Charge{charge}, counters.Fail); !errors.Is(err, counters.ErrUnavailable) {
			t.Errorf("got %v, want ErrUnavailable", err)
		}
		firstStore.down.Store(false)
		if ours, theirs := used(t, first, charge), used(t, second, charge); ours != 35 || theirs != 35 {
			t.Errorf("the replicas see %d and %d used, want 35", ours, theirs)
		}
		if local := first.Stats().LocalDecisions; local != 20 {
			t.Errorf("%d local decisions, want 20", local)
		}
	})
}

func TestAWriteOfUnknownOutcomeIsChargedOnce(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		charge := single(perMinute, "a", 60)
		store.losesReplies.Store(true)
		wantAdmitted(t, 3, 3, inTurn(l), charge)
		store.losesReplies.Store(false)
		if ours, theirs := used(t, l, charge), used(t, c.replica(), charge); ours != 3 || theirs != 3 {
			t.Errorf("the replicas see %d and %d used, want 3", ours, theirs)
		}
	})
}

// The order is: our append is held up in the network; we count it locally; the
// node is back, and is refilled; the append arrives.
func TestAnEntryThatArrivesAfterTheRefillIsChargedOnce(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		other, charge := c.replica(), single(perMinute, "a", 60)
		sendToLog(t, l, store, other, charge)
		before := used(t, l, charge)

		var arrive func()
		store.holdAppend = func(deliver func()) { arrive = deliver }
		wantAdmitted(t, 1, 1, inTurn(l), charge)
		if store.holdAppend = nil; arrive == nil {
			t.Fatal("nothing was appended")
		}
		refilled := used(t, l, charge)
		arrive()
		if ours, theirs := used(t, l, charge), used(t, other, charge); refilled != before+1 || ours != refilled || theirs != refilled {
			t.Errorf("refilled with %d, and then the replicas see %d and %d used; want %d", refilled, ours, theirs, before+1)
		}
	})
}

// The order is: our swap loses; we append; the other replica compacts our entry; we read.
func TestAnEntryCompactedBeforeItIsReadBackIsChargedOnce(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		other, charge := c.replica(), single(perMinute, "a", 60)
		rival := func() { take(t, other, charge) }
		rivals := 0
		store.beforeSwap = func() { rival(); rivals++ }
		store.afterAppend = rival
		admitted, got := take(t, l, charge)
		if !admitted || got[0].Used != int64(rivals)+1 || l.Stats().Appends != 1 {
			t.Fatalf("admitted %t with %+v and %+v, after %d rivals", admitted, got, l.Stats(), rivals)
		}
		if n := used(t, other, charge); n != int64(rivals)+2 {
			t.Errorf("%d were charged, want %d", n, rivals+2)
		}
	})
}

func TestReplicasASecondApartDoNotRefillAWindow(t *testing.T) {
	for _, algorithm := range []counters.Algorithm{counters.FirstRequest, counters.Calendar, counters.Sliding} {
		onEveryNode(t, func(t *testing.T, c *cluster) {
			behind, ahead := c.replica(), c.replicaOn(c.store(), func() time.Time { return c.clock.now().Add(sec) })
			charge := single(meter("key", algorithm, "1m"), "a", 5)
			wantAdmitted(t, 5, 5, inTurn(behind), charge)
			c.clock.set(59500 * ms)
			wantAdmitted(t, 5, 20, inTurn(behind, ahead), charge)
			c.clock.set(61 * sec)
			wantAdmitted(t, 0, 20, inTurn(behind, ahead), charge)
		})
	}
}

func TestAWriteFromFarAheadIsClampedAndReported(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, charge := c.replica(), single(perMinute, "a", 5)
		wantAdmitted(t, 5, 5, inTurn(c.replicaOn(c.store(), func() time.Time { return start.Add(time.Hour) })), charge)
		wantAdmitted(t, 0, 1, inTurn(l), charge)
		c.clock.pass(time.Minute)
		wantAdmitted(t, 5, 6, inTurn(c.replica()), charge)
		if !strings.Contains(c.log.String(), "ahead=1h") || l.Stats().ClockSkews != 1 {
			t.Errorf("stats are %+v, and the log says %s", l.Stats(), c.log.String())
		}
	})
}

func TestClocksFarApartTakeTurnsWithoutEndingAWindow(t *testing.T) {
	for _, algorithm := range algorithms {
		onEveryNode(t, func(t *testing.T, c *cluster) {
			behind, ahead := c.replica(), c.replicaOn(c.store(), func() time.Time { return c.clock.now().Add(10 * sec) })
			charge := single(meter("key", algorithm, "1h"), "a", 300)
			wantAdmitted(t, 10, 10, inTurn(behind), charge)
			wantAdmitted(t, 290, 1500, inTurn(behind, ahead), charge)
		})
	}
}

func TestAnEntryOfAReplicaWhoseClockIsFarBehindGetsItsVerdict(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		ahead, charge := c.replicaOn(c.store(), func() time.Time { return c.clock.now().Add(6 * sec) }), single(perMinute, "a", 60)
		rivals := int64(0)
		rival := func() { take(t, ahead, charge); rivals++ }
		store.beforeSwap, store.afterAppend = rival, rival
		wantAdmitted(t, 3, 3, inTurn(l), charge)
		if n := used(t, ahead, charge); n != rivals+3 || l.Stats().Appends != 3 {
			t.Errorf("%d were charged, want %d, with %+v", n, rivals+3, l.Stats())
		}
	})
}

func TestAReplicaThatLosesEverySwapStillSavesWhatItCountedAlone(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		far, store := c.faultyReplica()
		near, charge := c.replica(), single(perMinute, "a", 1000)
		wantAdmitted(t, 1, 1, inTurn(far), charge)
		store.down.Store(true)
		wantAdmitted(t, 20, 20, inTurn(far), charge)
		store.down.Store(false)
		rivals := int64(0)
		store.beforeSwap = func() { take(t, near, charge); rivals++ }
		wantAdmitted(t, 1, 1, inTurn(far), charge)
		if n := used(t, near, charge); n != 22+rivals || rivals == 0 {
			t.Errorf("%d were charged, want %d", n, 22+rivals)
		}
	})
}

func TestAShadowLimitWhoseItemCannotBeUsedIsLeftOut(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		charges := []counters.Charge{single(perMinute, "a", 2), single(perMinute, "b", 1)}
		charges[1].Shadow, charges[1].Breadth = true, 1
		wantAdmitted(t, 1, 1, inTurn(l), charges...)
		c.overwrite(*store.lastItem.Load(), newerItem())
		c.clock.pass(sec)
		for _, want := range []bool{true, false} {
			if got, err := l.Take(t.Context(), charges, counters.Fail); got.Admitted != want || err != nil {
				t.Errorf("got %+v, %v; want admitted: %t", got, err, want)
			}
		}
		store.down.Store(true)
		c.clock.pass(sec)
		if got, err := l.Take(t.Context(), charges[1:], counters.Fail); !got.Admitted || err != nil {
			t.Errorf("with only a shadow and no node: got %+v, %v", got, err)
		}
	})
}

func newerItem() []byte {
	newer := []byte("C\x03\x03\x00\x00\x00new")
	return binary.LittleEndian.AppendUint32(newer, crc32.Checksum(newer, crc32.MakeTable(crc32.Castagnoli)))
}

func TestADamagedItemIsReplacedByTheReplicasCopy(t *testing.T) {
	for _, damage := range []string{"", "17", "C\x01 not what it seems"} {
		onEveryNode(t, func(t *testing.T, c *cluster) {
			l, store := c.faultyReplica()
			charge := single(perMinute, "a", 5)
			wantAdmitted(t, 3, 3, inTurn(l), charge)
			c.overwrite(*store.lastItem.Load(), []byte(damage))
			wantAdmitted(t, 2, 5, inTurn(l), charge)
			wantAdmitted(t, 0, 1, inTurn(c.replica()), charge)
			if !strings.Contains(c.log.String(), "damaged") {
				t.Errorf("the log says %s", c.log.String())
			}
		})
	}
}

func TestANewerItemIsLeftAloneAndCountedLocally(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		charge := single(perMinute, "a", 5)
		wantAdmitted(t, 3, 3, inTurn(l), charge)
		newer := newerItem()
		c.overwrite(*store.lastItem.Load(), newer)
		wantAdmitted(t, 2, 5, inTurn(l), charge)
		if stored, err := store.Get(*store.lastItem.Load()); err != nil || string(stored.Value) != string(newer) {
			t.Errorf("the item is now %q, %v", stored.Value, err)
		}
		if !strings.Contains(c.log.String(), "newer cupo") {
			t.Errorf("the log says %s", c.log.String())
		}
	})
}

// The order is: a conflict sends us to the log; the item is lost; a replica that
// knows nothing begins it again; we append to that.
func TestAnEntryIsNotDecidedByAnItemBegunAfterALoss(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		other, charge := c.replica(), single(perMinute, "a", 60)
		wantAdmitted(t, 40, 40, inTurn(l), charge)
		sendToLog(t, l, store, other, charge)
		before := used(t, l, charge)

		c.flush()
		wantAdmitted(t, 1, 1, inTurn(c.replica()), charge)
		_, got := take(t, l, charge)
		if n := used(t, c.replica(), charge); got[0].Used != before+1 || n != before+1 {
			t.Errorf("the request was told of %d used and the item holds %d, want %d", got[0].Used, n, before+1)
		}
	})
}

func TestAnEntryCompactedByAReplicaWhoseClockLeadsKeepsItsResults(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		other, charge := c.replica(), single(perMinute, "a", 60)
		ahead := c.replicaOn(c.store(), func() time.Time { return c.clock.now().Add(sec) })
		store.beforeSwap = func() { take(t, other, charge) }
		store.afterAppend = func() { take(t, ahead, charge) }
		wantAdmitted(t, 1, 1, inTurn(l), charge)
	})
}

func TestFailNeverRefusesFromAnOldCachedCopy(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		charges := []counters.Charge{single(perMinute, "a", 5), single(perMinute, "b", 1)}
		wantAdmitted(t, 1, 2, inTurn(l), charges...)
		store.down.Store(true)
		c.clock.pass(sec)
		if _, err := l.Take(t.Context(), charges, counters.Fail); !errors.Is(err, counters.ErrUnavailable) {
			t.Errorf("got %v, want ErrUnavailable", err)
		}
	})
}

// Every commit reads the whole item, so its size is a hot account's bandwidth.
func TestAContendedItemKeepsTheResultsOfOneEntryForEachReplica(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		other, charge := c.replica(), single(perMinute, "a", 10_000)
		sendToLog(t, l, store, other, charge)
		wantAdmitted(t, 1000, 1000, inTurn(l, other), charge)
		stored, err := store.Get(*store.lastItem.Load())
		if size, appends := len(stored.Value), l.Stats().Appends; err != nil || appends < 400 || size > 1500 {
			t.Errorf("after %d appends the item has %d bytes, %v", appends, size, err)
		}
	})
}

// A replica far from the store loses its compactions, and must not wait to win one.
func TestAReplicaThatLosesACompactionGoesOnAppendingWithinABound(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		other, charge := c.replica(), single(perMinute, "a", 10_000)
		sendToLog(t, l, store, other, charge)
		name, before := *store.lastItem.Load(), used(t, l, charge)

		var kilobytesAtSwaps []int
		store.beforeSwap = func() {
			stored, err := store.Get(name)
			if kilobytesAtSwaps = append(kilobytesAtSwaps, len(stored.Value)>>10); err == nil && len(kilobytesAtSwaps) <= 4 {
				_, _, err = store.Append(name, nil) // changes only the version
			}
			if err != nil {
				t.Error(err)
			}
		}
		wantAdmitted(t, 300, 300, inTurn(l), charge)
		if want := []int{1, 2, 4, 8, 8, 1}; len(kilobytesAtSwaps) < len(want) || !slices.Equal(kilobytesAtSwaps[:len(want)], want) {
			t.Errorf("it tried to compact at %v KB, want %v first", kilobytesAtSwaps, want)
		}
		if n := used(t, other, charge); n != before+300 {
			t.Errorf("%d were charged, want %d", n, before+300)
		}
	})
}
