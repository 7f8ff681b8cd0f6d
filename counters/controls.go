package counters

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

// How many of each control can be in force at once.
const (
	MaxBlocks = 2000
	MaxResets = 20_000
)

const (
	// controlsItem is the stored name of the controls, of which every node has a copy.
	// With no colon, it is no policy's item.
	controlsItem     = "marks"
	controlsInterval = 500 * time.Millisecond
	// A move is noted for long enough that a rolling restart, and then every window
	// shorter than longWindow, can end.
	moveNotedFor = 2 * longWindow
)

var (
	// ErrTooManyBlocks means that MaxBlocks are in force.
	ErrTooManyBlocks = fmt.Errorf("%d blocks are in force, which is the most; revoke those keys and unblock them", MaxBlocks)
	// ErrTooManyResets means that MaxResets are in force.
	ErrTooManyResets = fmt.Errorf("%d resets are in force, which is the most; reset whole accounts, or rename a limit to restart it for everyone", MaxResets)
)

// Controls are the resets and blocks in force at one moment. They never change.
type Controls struct{ all state.Controls }

func (s Subject) resetID() state.ControlID { return state.ControlID{Subject: s.digest} }
func (s Subject) blockID() state.ControlID { return state.ControlID{Subject: s.digest, Block: true} }

// LastReset is the Epoch of the subject's latest reset, for [Charge.Reset].
// A counter from an earlier Epoch starts again, whichever item holds it.
func (c *Controls) LastReset(s Subject) Epoch { return Epoch(c.all[s.resetID()].At) }

// MovedUntil is the end of the latest [Limiter.NoteMove] of a layout, for [Charge.MovedUntil].
func (c *Controls) MovedUntil(layout Subject) int64 { return c.all[layout.resetID()].Until }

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

// A controlSync holds a replica's controls, which are merged with those of every node.
type controlSync struct {
	current  atomic.Pointer[Controls]
	changing sync.Mutex
}

// An agreement is the last time that one node's controls matched the replica's.
type agreement struct {
	value    []byte
	controls *Controls
}

// Controls are the resets and blocks in force now.
func (l *Limiter) Controls() *Controls { return l.controls.current.Load() }

// Reset restarts the counters whose charges take their Reset from the subject. It stays in
// force for the given span, which must outlast any of them that is open.
//
// Like Block and Unblock, it holds here at once and on the other replicas within
// a second. After ErrUnavailable it holds here, and spreads when a node is back.
func (l *Limiter) Reset(ctx context.Context, s Subject, lasts time.Duration) error {
	return l.publish(ctx, s.resetID(), l.clock()+lasts.Milliseconds())
}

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

// NoteMove tells every replica that this one has stopped using a layout, which is any
// subject that stands for a choice of [Charge.Owner]. It does not wait for the nodes.
func (l *Limiter) NoteMove(layout Subject) { l.note(layout, moveNotedFor) }

// note records an event among the controls, as the reset of a subject that has no counter.
func (l *Limiter) note(event Subject, lasts int64) {
	l.controls.changing.Lock()
	defer l.controls.changing.Unlock()
	l.addControl(event.resetID(), l.clock()+lasts)
}

func (l *Limiter) publish(ctx context.Context, id state.ControlID, until int64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Read first, so as to be later than a control made by a replica whose clock leads.
	_ = l.syncControls() // the second sync reports it if every node is down
	if err := l.addWithinBounds(id, until); err != nil {
		return err
	}
	return l.syncControls()
}

func (l *Limiter) addWithinBounds(id state.ControlID, until int64) error {
	l.controls.changing.Lock()
	defer l.controls.changing.Unlock()
	most, tooMany := MaxResets, ErrTooManyResets
	if id.Block {
		most, tooMany = MaxBlocks, ErrTooManyBlocks
	}
	current, clock := l.Controls().all, l.clock()
	if until > clock && current[id].Until <= clock && current.InForce(id.Block, clock) >= most {
		return tooMany
	}
	l.addControl(id, until)
	return nil
}

// addControl needs the lock.
func (l *Limiter) addControl(id state.ControlID, until int64) {
	current, clock := l.Controls().all, l.clock()
	change := state.Controls{id: {At: max(clock, current[id].At+1), Until: until}}
	l.controls.current.Store(&Controls{current.Merge(change, clock)})
}

// mergeControls takes in controls from elsewhere, and returns the result.
func (l *Limiter) mergeControls(theirs state.Controls) *Controls {
	l.controls.changing.Lock()
	defer l.controls.changing.Unlock()
	ours := l.Controls()
	if merged := (&Controls{ours.all.Merge(theirs, l.clock())}); !maps.Equal(merged.all, ours.all) {
		l.controls.current.Store(merged)
		if merged.LastReset(departure) != ours.LastReset(departure) {
			l.adoptionDue.raise()
		}
	}
	return l.Controls()
}

// syncControls exchanges controls with every node. It succeeds if any node then has them all.
func (l *Limiter) syncControls() error {
	errs := make([]error, len(l.nodes.all))
	eachNode(l.nodes.all, func(n *node) { errs[n.index] = l.syncControlsWith(n) })
	if len(errs) == 0 || slices.Contains(errs, nil) {
		return nil
	}
	return errs[0]
}

// syncControlsWith merges the replica's controls with a node's, and leaves the result in both.
func (l *Limiter) syncControlsWith(n *node) error {
	var next *agreement
	err := update(n, controlsItem, func(stored Stored) (Write, error) {
		next = &agreement{stored.Value, l.Controls()}
		if last := n.agreement.Load(); last == nil || !bytes.Equal(stored.Value, last.value) {
			var theirs state.Controls
			var err error
			if stored.Version.exists() {
				if theirs, err = state.DecodeControls(stored.Value); err != nil && !l.mayReplace(controlsItem, err) {
					return Write{}, ErrUnavailable
				}
			}
			if next.controls = l.mergeControls(theirs); err == nil && maps.Equal(next.controls.all, theirs) {
				return Write{}, nil
			}
		} else if last.controls == next.controls {
			return Write{}, nil
		}
		next.value = next.controls.all.Encode()
		return Write{Value: next.value}, nil
	})
	if err == nil {
		n.agreement.Store(next)
	}
	return err
}
