// Package counters charges several rate-limit counters at once, exactly, however many
// replicas share them. Start at [Limiter.Take].
//
// The counters that a request touches share one item of a [Store], so one atomic write
// charges all of them or none. Take makes a txn, with an op for each item (txn.go). An op
// queues at its item's cache entry (queue.go), and one commit decides all the ops that are
// waiting (commit.go). The arithmetic and the stored format are in internal/state.
//
// # Invariants
//
// A cache entry is touched only under its shard's lock, with one exception. While the
// entry is busy, one goroutine, the leader, runs its commit. Only the leader changes the
// cached copy (under the lock), so it may read it without; and it alone uses the
// syncState, where each flag is defined. A busy entry is never evicted or encoded. No
// shard is locked during a round trip. A queued op is the leader's until it is woken.
//
// A write is sent once. Ops are sent again only after a reply shows that they did not
// count: the swap lost, or the log entry met no item of its generation. After an error
// they are decided on the cached copy, just as they were sent, and the copy becomes dirty.
//
// Merging is idempotent. A cached copy that is dirty, or of another generation, is merged
// with the stored item. While replicas may be counting an item in different places, each
// records its charges under its own name in the counter's ledger, and those are summed.
// All other charges are taken to be one history, of which the higher count is kept. So no
// charge counts twice, and only unrecorded ones can be forgotten.
//
// A merge that changes anything draws a new generation. That makes a late log entry do
// nothing, and a refund too, whose charge the merged item might not hold.
//
// An item is on the first of its nodes that is up (nodes.go). A counter is open in one
// item at a time (locate.go).
//
// The arithmetic is part of the stored format. Every replica replays a log entry through
// state.Item.Apply and must reach the same results, so changing what Apply does, or any
// constant that it uses, takes a new format version, just as changing the bytes does.
//
// The time comes only from [Options.Now]. Inside the package it is in Unix milliseconds:
// "clock" is this replica's reading, and "now" is that or the item's last change, if later.
package counters
