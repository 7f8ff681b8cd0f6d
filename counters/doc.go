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
// they are decided on the cached copy, which becomes dirty. One known fault breaks this
// rule. If, between an append and its read-back, another replica writes the entry's charges
// into a new generation that lacks its results, the entry is sent again and counts twice.
//
// Counts are never added. A cached copy that is dirty, or of another generation, is merged
// with the stored item by taking the higher count. So a charge that both hold counts once,
// and of charges that only one holds, some may be forgotten.
//
// The arithmetic is part of the stored format. Every replica replays a log entry through
// state.Item.Apply and must reach the same results, so changing what Apply does, or any
// constant that it uses, takes a new format version, just as changing the bytes does.
//
// The time comes only from [Options.Now]. Inside the package it is in Unix milliseconds:
// "clock" is this replica's reading, and "now" is that or the item's last change, if later.
package counters
