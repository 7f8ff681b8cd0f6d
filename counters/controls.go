package counters

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

const (
	// MaxBlocks is how many blocks can be in force at once.
	MaxBlocks = 2000
	// controlsItem is the stored name of the controls. With no colon, it is no policy's item.
	controlsItem     = "marks"
	controlsInterval = 500 * time.Millisecond
)

// ErrTooManyBlocks means that MaxBlocks are in force.
var ErrTooManyBlocks = fmt.Errorf("%d blocks are in force, which is the most; revoke those keys and unblock them", MaxBlocks)

// Controls are the resets and blocks in force at one moment. They never change.
type Controls struct{ all state.Controls }

func (s Subject) resetID() state.ControlID { return state.ControlID{Subject: s.digest} }
func (s Subject) blockID() state.ControlID { return state.ControlID{Subject: s.digest, Block: true} }

// LastReset is the Epoch of the subject's latest reset, for [Charge.Reset].
// A counter from an earlier Epoch starts again, whichever item holds it.
func (c *Controls) LastReset(s Subject) Epoch { return Epoch(c.all[s.resetID()].At) }

// Blocked says whether the subject is blocked at now.
func (c *Controls) Blocked(s Subject, now time.Time) bool {
	return c.all[s.blockID()].Until > now.UnixMilli()
}

// BlockedUntil is like Blocked, with the block's end: zero if it has none.
func (c *Controls) BlockedUntil(s Subject, now time.Time) (until time.Time, blocked bool) {
	blocked = c.Blocked(s, now)
	if end := c.all[s.blockID()].Until; blocked && end != state.Forever {
		until = time.UnixMilli(end)
	}
	return until, blocked
}

// A controlSync keeps a replica's controls in step with the one item that all share.
type controlSync struct {
	current    atomic.Pointer[Controls]
	sync.Mutex        // held to change current, and for a whole exchange with the store
	agreed     []byte // the item's value when it last matched current
}

// Controls are the resets and blocks in force now.
func (l *Limiter) Controls() *Controls { return l.controls.current.Load() }

// Reset restarts the counters whose charges take their Reset from the subject.
//
// Like Block and Unblock, it holds here at once and on the other replicas within
// a second. After ErrUnavailable it holds here, and spreads when the store is back.
func (l *Limiter) Reset(ctx context.Context, s Subject) error { return l.publish(ctx, s.resetID(), 0) }

// Block blocks the subject until a time, or, if that is zero, until Unblock.
func (l *Limiter) Block(ctx context.Context, s Subject, until time.Time) error {
	if until.IsZero() {
		return l.publish(ctx, s.blockID(), state.Forever)
	}
	return l.publish(ctx, s.blockID(), min(max(until.UnixMilli(), 0), state.Forever))
}

// Unblock ends a block.
func (l *Limiter) Unblock(ctx context.Context, s Subject) error {
	return l.publish(ctx, s.blockID(), 0)
}

func (l *Limiter) publish(ctx context.Context, id state.ControlID, until int64) error {
	l.controls.Lock()
	defer l.controls.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	// Read first, so as to be later than a control made by a replica whose clock leads.
	_ = l.syncControls() // the second sync reports a store that is down
	current, clock := l.Controls().all, l.clock()
	if until > clock && current[id].Until <= clock && current.Blocks(clock) >= MaxBlocks {
		return ErrTooManyBlocks
	}
	change := state.Controls{id: {At: max(clock, current[id].At+1), Until: until}}
	l.controls.current.Store(&Controls{current.Merge(change, clock)})
	l.controls.agreed = nil
	return l.syncControls()
}

func (l *Limiter) pollControls() {
	l.controls.Lock()
	defer l.controls.Unlock()
	_ = l.syncControls() // the store reports its own outages, and the next poll tries again
}

// syncControls merges the replica's controls with the item's, and leaves the result in both.
func (l *Limiter) syncControls() error {
	if l.store == nil {
		return nil
	}
	for range maxAttempts {
		stored, err := l.store.Get(controlsItem)
		if err != nil {
			return ErrUnavailable
		}
		if l.controls.agreed != nil && bytes.Equal(stored.Value, l.controls.agreed) {
			return nil
		}
		var theirs state.Controls
		if stored.Version.exists() {
			if theirs, err = state.DecodeControls(stored.Value); err != nil && !l.mayReplace(controlsItem, err) {
				return ErrUnavailable
			}
		}
		merged := l.Controls().all.Merge(theirs, l.clock())
		l.controls.current.Store(&Controls{merged})
		if err == nil && maps.Equal(merged, theirs) {
			l.controls.agreed = stored.Value
			return nil
		}
		if swapped, _, err := l.store.Swap(controlsItem, Write{Value: merged.Encode(), Replaces: stored.Version}); err != nil {
			return ErrUnavailable
		} else if swapped {
			return nil
		}
	}
	return ErrContended
}
