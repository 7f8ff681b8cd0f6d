// Package reload keeps a value up to date with the files that it was read from.
//
// It polls. Unlike file notifications, that works alike for an editor's rename,
// a ConfigMap's symlink swap and a network mount.
package reload

import (
	"context"
	"maps"
	"time"
)

const (
	poll = 100 * time.Millisecond
	// quiet is how long a version must stand before it is taken to be whole.
	// It is read meanwhile, so a large file is not late by both.
	quiet = 800 * time.Millisecond
)

// A Source is a value that comes from files. A version that can't be read is
// never applied, so the last good one stays in force.
type Source[T any] struct {
	// Paths lists the files that Read depends on. It is asked at each poll.
	Paths func() []string
	// Read must change nothing: its result is dropped if a writer was at work.
	Read func() (T, error)
	// Check, if set, may reject a version that Read accepted. A forced reload skips it.
	Check func(T) error
	Apply func(T)
	// Report is told of each version: nil once it is applied, or why it was not.
	Report func(error)

	seen      fingerprint
	rejection string    // why the version seen was rejected
	retry     time.Time // when to read a rejected version again
}

// Load reads and applies the first version. Call it before [Source.Watch].
func (s *Source[T]) Load() error {
	s.seen = fingerprintOf(s.Paths())
	value, err := s.Read()
	if err != nil {
		return err
	}
	s.Apply(value)
	s.Report(nil)
	return nil
}

// Watch applies each new version until ctx ends. A value on now has the files
// read at once, changed or not.
func (s *Source[T]) Watch(ctx context.Context, now <-chan struct{}) {
	var behindSince time.Time
	for {
		forced, ok := pause(ctx, now)
		if !ok {
			return
		}
		current := fingerprintOf(s.Paths())
		changed := !maps.Equal(current, s.seen)
		if !changed && !forced && (s.rejection == "" || time.Now().Before(s.retry)) {
			continue
		}
		began := time.Now()
		if behindSince.IsZero() {
			behindSince = began
		}
		value, err := s.Read()
		cost := time.Since(began)

		latest := fingerprintOf(s.Paths())
		for changed && !forced && maps.Equal(latest, current) && time.Since(began) < quiet {
			if forced, ok = pause(ctx, now); !ok {
				return
			}
			latest = fingerprintOf(s.Paths())
		}
		if err == nil && !forced && s.Check != nil {
			err = s.Check(value)
		}
		// A script that replaces the file several times a second leaves it no
		// quiet moment, but each version is whole, and may hold a revocation.
		overdue := err == nil && time.Since(behindSince) >= quiet && !latest.writtenSince(current)
		if !maps.Equal(latest, current) && !overdue {
			continue
		}

		s.seen, behindSince = current, time.Time{}
		if err == nil {
			s.rejection = ""
			s.Apply(value)
			s.Report(nil)
			continue
		}
		if changed || forced || err.Error() != s.rejection {
			s.Report(err)
		}
		// The cause may lie elsewhere, such as in a file that this one names.
		s.rejection, s.retry = err.Error(), time.Now().Add(max(time.Second, 50*cost))
	}
}

// pause waits for the next poll, or for a signal. It is not ok once ctx has ended.
func pause(ctx context.Context, now <-chan struct{}) (signalled, ok bool) {
	select {
	case <-time.After(poll):
		return false, true
	case <-now:
		return true, true
	case <-ctx.Done():
		return false, false
	}
}
