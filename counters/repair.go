package counters

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

// maxSyncs at once are enough to share round trips, and too few to hold up requests.
const maxSyncs = 64

// refill follows a node's failure or return. Each item whose node has changed is merged
// with the cached copy there. That does not wait for the item's next request, which may
// go to a replica with an older copy.
func (l *Limiter) refill(ctx context.Context) {
	var ids []itemID
	for _, e := range l.cache.lockedEntries {
		// A busy entry's syncState is its leader's, and cannot be looked at.
		if at := l.nodes.place(e.id.name(), nil); at.node != nil && (e.busy || e.sync.dirty || !at.gave(&e.sync)) {
			ids = append(ids, e.id)
		}
	}
	forEach(ctx, ids, func(id itemID) { l.syncItem(ctx, id, extras{}) })
}

// syncItem reads an item, and writes back whatever the cached copy holds that it lacks.
func (l *Limiter) syncItem(ctx context.Context, id itemID, with extras) {
	t := l.begin(ctx, nil, Fail)
	defer l.end(t)
	op := t.opFor(id, 0)
	op.extras = with
	_ = l.submit(op, state.Charge) // a node that has failed again will lead to another refill
}

// forEach calls work for each element, maxSyncs at a time, until ctx ends.
func forEach[T any](ctx context.Context, all []T, work func(T)) {
	var group errgroup.Group
	group.SetLimit(maxSyncs)
	for _, one := range all {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error { work(one); return nil })
	}
	_ = group.Wait()
}

// update replaces a value on one node with what change makes of it, and tries again after
// a conflict. change returns a Write with no Value to leave it alone.
func update(n *node, name string, change func(Stored) (Write, error)) error {
	for range maxAttempts {
		stored, err := n.Get(name)
		if err != nil {
			return ErrUnavailable
		}
		w, err := change(stored)
		if err != nil || w.Value == nil {
			return err
		}
		w.Replaces = stored.Version
		if swapped, _, err := n.Swap(name, w); err != nil {
			return ErrUnavailable
		} else if swapped {
			return nil
		}
	}
	return ErrContended
}

// rewind calls [state.Item.Rewind], and reports the skew if there was any.
func (l *Limiter) rewind(it *state.Item, clock int64) bool {
	lead := time.Duration(it.Rewind(clock)) * time.Millisecond
	if lead != 0 {
		l.totals.clockSkews.Add(1)
		l.logger.Warn("a counter was written ahead of this replica's clock; check the replicas' time", "ahead", lead)
	}
	return lead != 0
}

// mayReplace reports an item that could not be decoded, and says whether to overwrite it.
func (l *Limiter) mayReplace(name string, decodeErr error) bool {
	l.totals.badItems.Add(1)
	if errors.Is(decodeErr, state.ErrNewer) {
		l.logger.Error("leaving a memcached item alone, and counting without it", "item", name, "reason", decodeErr)
		return false
	}
	l.logger.Error("replacing a memcached item with this replica's copy", "item", name, "reason", decodeErr)
	return true
}
