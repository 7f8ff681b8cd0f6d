package counters

import (
	"context"
	"sync/atomic"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

// Snapshot returns the cached copies and the controls, for [Limiter.Restore].
func (l *Limiter) Snapshot() []byte {
	snapshot := state.NewSnapshot(l.Controls().all)
	for sh, e := range l.cache.lockedEntries {
		snapshot.Add(state.SavedItem{Name: e.id.stored(), LongLived: e.longLived, Value: sh.encoding(e)})
	}
	return snapshot.Encode()
}

// Restore merges a snapshot into the counts and the controls, on the nodes too.
func (l *Limiter) Restore(ctx context.Context, snapshot []byte) error {
	controls, items, err := state.DecodeSnapshot(snapshot)
	if err != nil {
		return err
	}
	l.mergeControls(controls)
	var damaged atomic.Pointer[error]
	forEach(ctx, items, func(saved state.SavedItem) {
		carry := new(state.Item)
		if _, err := carry.Decode(saved.Value); err != nil {
			damaged.Store(&err)
		}
		carry.Rewind(l.clock())
		l.syncItem(ctx, idOf(saved.Name), extras{carry: carry, longLived: saved.LongLived})
	})
	if err := damaged.Load(); err != nil {
		return *err
	}
	return ctx.Err()
}
