package counters

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// marksName has no colon, so it is no policy's item.
	marksName     = "marks"
	marksInterval = 500 * time.Millisecond
)

// ErrTooManyBlocks means that MaxBlocks are in force.
var ErrTooManyBlocks = fmt.Errorf("%d blocks are in force, which is the most; revoke those keys and unblock them", MaxBlocks)

// A markBoard keeps a replica's Marks in step with the one item that all share.
type markBoard struct {
	current atomic.Pointer[Marks]

	sync.Mutex
	agreed []byte // the item's value when it last matched current
}

// Marks are the resets and blocks in force now.
func (l *Limiter) Marks() *Marks { return l.marks.current.Load() }

// Reset restarts the counters whose charges take their Reset from the subject.
//
// Like Block and Unblock, it holds here at once and on the other replicas within
// a second. After ErrUnavailable it holds here, and spreads when the store is back.
func (l *Limiter) Reset(ctx context.Context, s Subject) error {
	return l.post(ctx, markID{s.digest, resetMark}, 0)
}

// Block marks the subject as blocked until a time, or, if that is zero, until Unblock.
func (l *Limiter) Block(ctx context.Context, s Subject, until time.Time) error {
	end := int64(indefinitely)
	if !until.IsZero() {
		end = min(max(until.UnixMilli(), 0), end)
	}
	return l.post(ctx, markID{s.digest, blockMark}, end)
}

// Unblock ends a block.
func (l *Limiter) Unblock(ctx context.Context, s Subject) error {
	return l.post(ctx, markID{s.digest, blockMark}, 0)
}

func (l *Limiter) post(ctx context.Context, id markID, until int64) error {
	l.marks.Lock()
	defer l.marks.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	// Read first, so as to be later than a mark made by a replica whose clock leads.
	_ = l.syncMarks() // the second sync reports a store that is away
	current, now := l.Marks(), l.clock()
	if until > now && current.all[id].until <= now && current.blocks(now) >= MaxBlocks {
		return ErrTooManyBlocks
	}
	posted := &Marks{map[markID]mark{id: {at: max(now, current.all[id].at+1), until: until}}}
	l.marks.current.Store(current.union(posted, now))
	l.marks.agreed = nil
	return l.syncMarks()
}

func (l *Limiter) pollMarks() {
	l.marks.Lock()
	defer l.marks.Unlock()
	_ = l.syncMarks() // the store reports its own outages, and the next poll tries again
}

// syncMarks leaves the union of the replica's marks and the item's in both.
func (l *Limiter) syncMarks() error {
	if l.store == nil {
		return nil
	}
	for range maxAttempts {
		stored, err := l.store.Get(marksName)
		if err != nil {
			return ErrUnavailable
		}
		if l.marks.agreed != nil && bytes.Equal(stored.Value, l.marks.agreed) {
			return nil
		}
		theirs := &Marks{}
		if stored.Version.exists() {
			if theirs, err = decodeMarks(stored.Value); errors.Is(err, errNewer) {
				l.reportBadItem("leaving the item of resets and blocks alone", marksName, err)
				return ErrUnavailable
			} else if err != nil {
				l.reportBadItem("replacing the item of resets and blocks with this replica's copy", marksName, err)
				theirs = &Marks{}
			}
		}
		merged := l.Marks().union(theirs, l.clock())
		l.marks.current.Store(merged)
		if err == nil && maps.Equal(merged.all, theirs.all) {
			l.marks.agreed = stored.Value
			return nil
		}
		swapped, _, err := l.store.Swap(marksName, Write{Value: merged.encode(), Replaces: stored.Version})
		if err != nil {
			return ErrUnavailable
		}
		if swapped {
			return nil
		}
	}
	return ErrContended
}
