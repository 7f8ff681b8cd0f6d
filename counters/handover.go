package counters

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cupo-ratelimit/cupo/counters/internal/state"
)

// A node that restarts is refilled from the replicas' cached copies, and a deploy replaces
// every replica. So one that stops leaves the names of its long-lived items on the nodes,
// and the others, with any that start later, adopt those items by reading them.

// departure is the event, among the controls, that tells replicas of a new handover.
var departure = Bounded("departure")

// rolloutTime is how long a rolling restart may take, from one replica's stop to the next.
const rolloutTime = hour

// handoverItem names one of shardCount lists. With no colon, it is no policy's item.
func handoverItem(shard int) string { return fmt.Sprint("handover.", shard) }

// HandOver leaves to the nodes and the other replicas all that would end with this one.
// It does the most needed things first, and gives up when ctx ends.
func (l *Limiter) HandOver(ctx context.Context) error {
	if len(l.nodes.all) == 0 {
		return nil
	}
	l.refill(ctx)
	ids, err := l.leaveNames(ctx)
	if len(l.nodes.all) > 1 {
		forEach(ctx, ids, func(id itemID) { l.backUp(ctx, id) })
	}
	if len(ids) > 0 {
		l.note(departure, rolloutTime)
	}
	return errors.Join(err, l.syncControls(), ctx.Err())
}

// leaveNames adds the long-lived items to the nodes' handover lists, and returns them.
func (l *Limiter) leaveNames(ctx context.Context) (ids []itemID, err error) {
	clock := l.clock()
	var lists [shardCount]*state.Handover
	var shards []int
	for sh, e := range l.cache.lockedEntries {
		if !e.longLived {
			continue
		}
		e.decode()
		listing := state.Listing{Written: e.item.Written, Expires: e.item.Expires()}
		sh.release(e)
		if shard := int(e.id.owner.digest[0]); listing.Expires > clock {
			if lists[shard] == nil {
				lists[shard] = &state.Handover{Nodes: l.nodes.hash, At: clock, Items: map[state.Name]state.Listing{}}
				shards = append(shards, shard)
			}
			lists[shard].Items[e.id.stored()], ids = listing, append(ids, e.id)
		}
	}
	var unlisted atomic.Int64
	forEach(ctx, shards, func(shard int) {
		fewest := len(lists[shard].Items)
		for _, n := range l.nodes.firstTwo(handoverItem(shard)) {
			if leftOut, err := addToHandover(n, shard, lists[shard]); err == nil {
				fewest = min(fewest, leftOut)
			}
		}
		unlisted.Add(int64(fewest))
	})
	if n := unlisted.Load(); n > 0 {
		err = fmt.Errorf("the names of %d items could not be stored", n)
	}
	return ids, err
}

func addToHandover(n *node, shard int, list *state.Handover) (leftOut int, err error) {
	err = update(n, handoverItem(shard), func(stored Stored) (w Write, _ error) {
		if earlier, err := state.DecodeHandover(stored.Value); err == nil {
			list.Add(earlier)
		}
		for _, listing := range list.Items {
			w.Life = max(w.Life, time.Duration(listing.Expires-list.At)*time.Millisecond)
		}
		w.Value, leftOut = list.Encode()
		return w, nil
	})
	return leftOut, err
}

// backUp merges an item into its next node, in case this replica's successor lacks the first.
func (l *Limiter) backUp(ctx context.Context, id itemID) {
	l.syncItem(ctx, id, extras{})
	var cached, backup state.Item
	l.cache.inspect(id, func(e *cacheEntry) { cached.CopyFrom(e.item, l.clock()) })
	if two := l.nodes.firstTwo(id.name()); len(two) == 2 {
		// If it fails, the first node and the other replicas still have the item.
		_ = update(two[1], id.name(), func(stored Stored) (Write, error) {
			if _, err := backup.Decode(stored.Value); errors.Is(err, state.ErrNewer) {
				return Write{}, err
			}
			clock := l.clock()
			if backup.Rewind(clock); !backup.Merge(&cached, backup.TimeAt(clock)) {
				return Write{}, nil
			}
			backup.Generation, backup.KeptUntil = l.newGeneration(), backup.Expires()+spareLife
			return Write{Value: backup.Compact(nil, &backup), Life: lifeOf(&backup, clock)}, nil
		})
	}
}

// adopt reads each item in the nodes' handover lists, unless the cached copy is later.
func (l *Limiter) adopt(ctx context.Context) {
	var mu sync.Mutex
	wanted := map[itemID]struct{}{}
	shards := make([]int, shardCount)
	for i := range shards {
		shards[i] = i
	}
	forEach(ctx, shards, func(shard int) {
		eachNode(l.nodes.all, func(n *node) {
			stored, _ := n.Get(handoverItem(shard)) // a node that is down has no value
			if list, err := state.DecodeHandover(stored.Value); err == nil {
				ids := l.worthReading(list)
				mu.Lock()
				defer mu.Unlock()
				for _, id := range ids {
					wanted[id] = struct{}{}
				}
			}
		})
	})
	forEach(ctx, slices.Collect(maps.Keys(wanted)), func(id itemID) { l.syncItem(ctx, id, extras{longLived: true, regather: true}) })
}

func (l *Limiter) worthReading(list *state.Handover) (ids []itemID) {
	clock, sameNodes := l.clock(), list.Nodes == l.nodes.hash
	if !sameNodes { // replicas with the other list may still be running, and counting elsewhere
		l.nodes.unsettleUntil(min(list.At, clock) + rolloutTime)
	}
	for name, listing := range list.Items {
		id := idOf(name)
		sh := l.cache.shardOf(id)
		sh.Lock()
		e := sh.find(id)
		current := e != nil && e.longLived && sameNodes && e.confirmedAt > listing.Written+state.MaxSkew
		sh.Unlock()
		if !current && listing.Expires > clock {
			ids = append(ids, id)
		}
	}
	return ids
}
