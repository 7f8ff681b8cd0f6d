package lookup

import (
	"sync/atomic"
	"time"
)

const (
	streakLength = 3 // bad answers in a row before cupo expects another
	streakMemory = 2 * time.Second
)

// A streak counts one kind of bad answer, such as late ones, since the last good one.
type streak struct {
	length atomic.Int32
	last   atomic.Pointer[time.Time]
}

func (s *streak) extend() {
	s.last.Store(new(time.Now()))
	s.length.Add(1)
}

func (s *streak) end() { s.length.Store(0) }

// ongoing reports whether the next answer is likely to be bad as well.
func (s *streak) ongoing() bool {
	return s.length.Load() >= streakLength && within(s.last.Load(), streakMemory)
}

func within(at *time.Time, span time.Duration) bool { return at != nil && time.Since(*at) < span }
