package counters

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

// maxRefills at once are enough to share round trips, and too few to hold up requests.
const maxRefills = 16

// refill writes back what a node lacks once it has reconnected. It does not wait for each
// item's next request, as that may go to a replica with an older copy.
func (l *Limiter) refill(ctx context.Context) {
	l.pollControls()
	var group errgroup.Group
	group.SetLimit(maxRefills)
	for i := range l.cache {
		for _, id := range l.unconfirmedItems(&l.cache[i]) {
			group.Go(func() error {
				t := l.begin(ctx, nil, Fail)
				defer l.end(t)
				return l.submit(t.opFor(id, 0), state.Charge) // even an empty op reads, merges and writes
			})
		}
	}
	_ = group.Wait() // a node that failed again will reconnect again
}

// unconfirmedItems are the dirty ones, and those last read in an earlier session. A busy
// entry's syncState is its leader's, and cannot be looked at, so those are included too.
func (l *Limiter) unconfirmedItems(sh *shard) (ids []itemID) {
	sh.Lock()
	defer sh.Unlock()
	for _, e := range sh.entries {
		if session := l.store.Session(e.id.name()); e.busy || session != 0 && (e.sync.dirty || session != e.sync.version.Session) {
			ids = append(ids, e.id)
		}
	}
	return ids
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
		l.logger.Error("leaving a memcached item alone, as if its node were down", "item", name, "reason", decodeErr)
		return false
	}
	l.logger.Error("replacing a memcached item with this replica's copy", "item", name, "reason", decodeErr)
	return true
}
