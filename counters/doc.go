// Package counters takes from several rate-limit counters at once, exactly,
// however many replicas share them.
//
// The counters that a request touches share one item of a [Store], so one
// compare-and-swap charges all of them or none. Start at [Limiter.Take].
package counters
