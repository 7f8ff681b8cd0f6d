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
	pollInterval = 100 * time.Millisecond
	// settleTime is how long files must stay unchanged before they are taken to be
	// completely written. They are read during this wait, rather than after it.
	settleTime = 800 * time.Millisecond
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

// Watch applies each new version until ctx ends. A value on force has the files
// read at once, changed or not.
func (s *Source[T]) Watch(ctx context.Context, force <-chan struct{}) {
	var behindSince time.Time // when the version in force became out of date
	for {
		forced, ok := pause(ctx, force)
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
		for changed && !forced && maps.Equal(latest, current) && time.Since(began) < settleTime {
			if forced, ok = pause(ctx, force); !ok {
				return
			}
			latest = fingerprintOf(s.Paths())
		}
		if err == nil && !forced && s.Check != nil {
			err = s.Check(value)
		}
		// A file that a script replaces several times a second never settles,
		// but each version is whole, and may hold a revocation.
		overdue := err == nil && time.Since(behindSince) >= settleTime && !latest.writtenSince(current)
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

// pause waits for the next poll, or for a value on force. It is not ok once ctx has ended.
func pause(ctx context.Context, force <-chan struct{}) (forced, ok bool) {
	select {
	case <-time.After(pollInterval):
		return false, true
	case <-force:
		return true, true
	case <-ctx.Done():
		return false, false
	}
}
