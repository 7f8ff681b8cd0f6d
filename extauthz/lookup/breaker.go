package lookup

import (
	"sync/atomic"
	"time"
)

const (
	breakerThreshold = 3               // bad answers in a row that open it
	breakerTimeout   = 2 * time.Second // how long it stays open after the last
)

// A breaker is a circuit breaker for one kind of bad answer, such as late ones. It
// opens after several in a row, and closes after a good one or a pause.
type breaker struct {
	badInARow atomic.Int32
	lastBad   atomic.Pointer[time.Time]
}

func (b *breaker) recordBad() {
	b.lastBad.Store(new(time.Now()))
	b.badInARow.Add(1)
}

func (b *breaker) reset() { b.badInARow.Store(0) }

// isOpen reports whether the next answer is likely to be bad as well.
func (b *breaker) isOpen() bool {
	return b.badInARow.Load() >= breakerThreshold && within(b.lastBad.Load(), breakerTimeout)
}

func within(at *time.Time, span time.Duration) bool { return at != nil && time.Since(*at) < span }
