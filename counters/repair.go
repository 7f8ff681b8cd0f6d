package counters

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// repairers is how many items are repaired at once: enough to share round
// trips, and too few to hold up requests.
const repairers = 16

// repairOnReconnect writes back what a returning node lacks, without waiting for
// each item's next request. That request may well go to another replica.
func (l *Limiter) repairOnReconnect(ctx context.Context) {
	for {
		select {
		case <-l.store.Reconnected():
		case <-ctx.Done():
			return
		}
		l.pollMarks()
		var group errgroup.Group
		group.SetLimit(repairers)
		for sh := range l.slots.shards {
			for _, id := range l.suspects(sh) {
				group.Go(func() error { return l.refresh(ctx, id) })
			}
		}
		_ = group.Wait() // a node that failed again will reconnect again
	}
}

// suspects are the items last seen on a connection that has since been replaced.
func (l *Limiter) suspects(sh *shard) (ids []itemID) {
	sh.Lock()
	defer sh.Unlock()
	for _, s := range sh.slots {
		if s.busy {
			ids = append(ids, s.id)
		} else if session := l.store.Session(s.id.name()); session != 0 && (s.link.unsaved || session != s.link.version.Session) {
			ids = append(ids, s.id)
		}
	}
	return ids
}

// refresh has an item read, and written if the slot knows better.
func (l *Limiter) refresh(ctx context.Context, id itemID) error {
	p := plans.Get().(*plan)
	defer plans.Put(p)
	p.begin(ctx, 0, Fail)
	return l.do(p.stepFor(id, 0), take)
}
