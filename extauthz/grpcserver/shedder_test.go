package grpcserver

import (
	"testing"
	"time"
)

// A model is a server that reads its calls in order, and has the CPU for so
// many decisions a millisecond.
type model struct {
	shedder  shedder
	capacity float64
	timeout  time.Duration
	now      time.Time
	backlog  []time.Time // when each call arrived

	outcomes    [4]int // by admission
	longestWait time.Duration
}

// costs are the CPU that each admission takes, in decisions.
var costs = [...]float64{serve: 1, deny: 0.5, fail: 0.2, drop: 0.2}

// run has so many calls arrive each millisecond, and counts from zero.
func (m *model) run(span time.Duration, arrivals int) {
	m.outcomes, m.longestWait = [4]int{}, 0
	for end := m.now.Add(span); m.now.Before(end); m.now = m.now.Add(time.Millisecond) {
		for range arrivals {
			m.backlog = append(m.backlog, m.now)
		}
		for cpu := m.capacity; cpu > 0 && len(m.backlog) > 0; m.backlog = m.backlog[1:] {
			waited := m.now.Sub(m.backlog[0])
			outcome := m.shedder.admit(m.now, waited, m.timeout, len(m.backlog) > 30_000)
			m.outcomes[outcome]++
			cpu -= costs[outcome]
			m.longestWait = max(m.longestWait, waited)
		}
	}
}

func (m *model) refused() int { return m.outcomes[deny] + m.outcomes[fail] + m.outcomes[drop] }

func TestBurstsThatAreServedInHalfTheTimeoutAreNeverShed(t *testing.T) {
	m := model{capacity: 10, timeout: time.Second}
	for range 5 {
		m.run(time.Millisecond, 4000)
		if m.run(800*time.Millisecond, 0); m.refused() != 0 || len(m.backlog) != 0 {
			t.Fatalf("outcomes are %v, and %d are left", m.outcomes, len(m.backlog))
		}
	}
}

func TestTwiceTheCapacityIsShedAndTheRestAnsweredInTime(t *testing.T) {
	for _, timeout := range []time.Duration{200 * time.Millisecond, time.Second} {
		for _, capacity := range []int{10, 100} {
			m := model{capacity: float64(capacity), timeout: timeout}
			m.run(4*time.Second, 2*capacity)
			m.run(2*time.Second, 2*capacity)
			if m.outcomes[serve] < capacity*1400 || m.outcomes[drop] != 0 || m.longestWait > 2*overloadWait {
				t.Errorf("at %d a millisecond: outcomes are %v, after up to %v", capacity, m.outcomes, m.longestWait)
			}
			m.run(300*time.Millisecond, capacity/2)
			if m.run(2*time.Second, capacity/2); m.refused() != 0 {
				t.Errorf("at %d a millisecond: %d shed after the load fell", capacity, m.refused())
			}
			m.run(time.Millisecond, capacity*int(timeout.Milliseconds())/4)
			if m.run(timeout, 0); m.refused() != 0 {
				t.Errorf("at %d a millisecond: %d of a later burst shed", capacity, m.refused())
			}
		}
	}
}

func TestAnOverloadStartsBeforeAnyCallExpires(t *testing.T) {
	m := model{capacity: 10, timeout: time.Second}
	if m.run(4*time.Second, 20); m.outcomes[drop] != 0 || m.outcomes[fail] == 0 {
		t.Errorf("outcomes are %v", m.outcomes)
	}
}

func TestDenialsGiveWayToErrorsOnlyInAHeavyOverload(t *testing.T) {
	m := model{capacity: 100, timeout: 200 * time.Millisecond}
	for range 2 {
		m.run(4*time.Second, 110)
		if m.run(time.Second, 110); m.outcomes[deny] == 0 || m.outcomes[fail] != 0 {
			t.Errorf("a tenth over capacity: outcomes are %v", m.outcomes)
		}
		m.run(time.Second, 200)
		if m.run(time.Second, 200); m.outcomes[deny] != 0 || m.outcomes[fail] == 0 {
			t.Errorf("at twice the capacity: outcomes are %v", m.outcomes)
		}
	}
}
