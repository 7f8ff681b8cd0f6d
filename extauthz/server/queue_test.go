package server

import (
	"testing"
	"time"
)

// A model is a server that answers so many requests a millisecond, oldest first.
type model struct {
	queue    queue
	capacity int
	timeout  time.Duration // Envoy's; 0 is none
	now      time.Time
	waiting  []time.Time

	served, shed int
	turnedAway   int // of those shed
	longestWait  time.Duration
}

// run has arrivals requests come each millisecond, and counts from zero.
func (m *model) run(span time.Duration, arrivals int) {
	m.served, m.shed, m.turnedAway, m.longestWait = 0, 0, 0, 0
	for end := m.now.Add(span); m.now.Before(end); m.now = m.now.Add(time.Millisecond) {
		for range arrivals {
			switch {
			case m.queue.swamped.Load() && m.queue.turnsAway(m.now):
				m.shed++
				m.turnedAway++
			case m.queue.join(m.now):
				m.waiting = append(m.waiting, m.now)
			default:
				m.shed++
			}
		}
		for m.timeout > 0 && len(m.waiting) > 0 && m.now.Sub(m.waiting[0]) >= m.timeout {
			m.queue.leave(m.timeout, true)
			m.waiting = m.waiting[1:]
		}
		for range min(m.capacity, len(m.waiting)) {
			wait := m.now.Sub(m.waiting[0])
			m.queue.leave(wait, false)
			m.waiting, m.served, m.longestWait = m.waiting[1:], m.served+1, max(m.longestWait, wait)
		}
	}
}

func TestBurstsAreNeverShedHoweverSlowTheServer(t *testing.T) {
	m := model{capacity: 1, now: epoch}
	for range 5 {
		m.run(200*time.Millisecond, 10) // the last to come find the first already late
		if m.shed != 0 {
			t.Fatalf("%d of a burst of 2,000 were shed", m.shed)
		}
		m.run(2*time.Second, 0)
	}
}

func TestTwoThousandCallersWhoWaitForEachAnswerAreNeverShed(t *testing.T) {
	m := model{capacity: 1, now: epoch}
	m.run(time.Millisecond, 2000)
	if m.run(time.Minute, 1); m.shed != 0 {
		t.Errorf("%d were shed", m.shed)
	}
}

func TestALongQueueThatMovesQuicklyIsNotShed(t *testing.T) {
	m := model{capacity: 100, now: epoch}
	m.run(time.Millisecond, 4000)
	m.run(5*time.Second, 100)
	if m.shed != 0 {
		t.Errorf("%d were shed, though none waited over %v", m.shed, m.longestWait)
	}
}

func TestTwiceTheCapacityIsShedAndTheRestAnsweredInTime(t *testing.T) {
	for _, capacity := range []int{2, 10, 100} {
		m := model{capacity: capacity, timeout: 200 * time.Millisecond, now: epoch}
		m.run(4*time.Second, 2*capacity)
		m.run(5*time.Second, 2*capacity)
		if m.served < capacity*4900 || m.longestWait > 150*time.Millisecond {
			t.Errorf("at %d a millisecond: %d served in 5 s, after up to %v", capacity, m.served, m.longestWait)
		}
		m.run(300*time.Millisecond, capacity/2)
		m.run(2*time.Second, capacity/2)
		if m.shed != 0 {
			t.Errorf("at %d a millisecond: %d shed after the load fell", capacity, m.shed)
		}
		if m.run(200*time.Millisecond, 10); m.shed != 0 {
			t.Errorf("at %d a millisecond: %d of a later burst shed", capacity, m.shed)
		}
	}
}

func TestDenialsGiveWayToErrorsOnlyWhileRequestsWouldExpire(t *testing.T) {
	m := model{capacity: 100, timeout: 200 * time.Millisecond, now: epoch}
	for range 2 {
		if m.run(2*time.Second, 150); m.shed == 0 || m.turnedAway != 0 {
			t.Errorf("while keeping up: %d shed, %d of them with an error", m.shed, m.turnedAway)
		}
		m.capacity = 10
		if m.run(2*time.Second, 150); m.turnedAway < m.shed/2 {
			t.Errorf("after falling behind: %d shed, %d of them with an error", m.shed, m.turnedAway)
		}
		m.capacity = 100
		m.run(2*time.Second, 1)
	}
}

func TestAQueueThatDoesNotMoveIsBounded(t *testing.T) {
	m := model{now: epoch}
	m.run(time.Second, 100)
	if len(m.waiting) != longestQueue {
		t.Errorf("%d are waiting", len(m.waiting))
	}
}
