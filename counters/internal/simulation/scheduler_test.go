package simulation_test

import (
	"cmp"
	"slices"
	"sync"
	"testing/synctest"
	"time"
)

// A scheduler makes a synctest bubble deterministic. synctest gives virtual time, but
// leaves the order of runnable goroutines to Go. So each goroutine calls sleep before it
// does anything whose order matters, and the scheduler wakes one at a time, once all of
// the others are blocked. Only the goroutine just woken may touch the world.
type scheduler struct {
	mu       sync.Mutex
	sleepers []sleeper
}

type sleeper struct {
	until time.Time
	name  string // breaks ties, so no two sleepers may share one
	wake  chan struct{}
}

func (s *scheduler) sleep(name string, d time.Duration) {
	wake := make(chan struct{})
	s.mu.Lock()
	s.sleepers = append(s.sleepers, sleeper{time.Now().Add(d), name, wake})
	s.mu.Unlock()
	<-wake
}

// after runs do in a goroutine of its own, once d has passed.
func (s *scheduler) after(name string, d time.Duration, do func()) {
	go func() {
		s.sleep(name, d)
		do()
	}()
}

// run returns when nothing is left to wake.
func (s *scheduler) run() {
	for synctest.Wait(); len(s.sleepers) > 0; synctest.Wait() {
		next := slices.MinFunc(s.sleepers, func(a, b sleeper) int {
			return cmp.Or(a.until.Compare(b.until), cmp.Compare(a.name, b.name))
		})
		s.sleepers = slices.DeleteFunc(s.sleepers, func(other sleeper) bool { return other.wake == next.wake })
		if wait := time.Until(next.until); wait > 0 {
			time.Sleep(wait)
			synctest.Wait() // for the Limiters' tickers
		}
		close(next.wake)
	}
}
