package counters

// A demand is a Charge reduced to what its item needs to know. It stands by
// itself, so that any replica can replay it from an item's log.
type demand struct {
	rule
	counter uint64
	cost    int64
	shadow  bool
	place   place
	// charged is when the counter expired once this cost was taken, or 0 if it
	// was not. It is an input for a give-back and for an away demand.
	charged int64

	result    Result
	misplaced bool

	meter *Meter // nil in a replay
	index int    // among the request's charges
}

// A place says how a counter relates to the item that a demand is put to.
type place uint8

const (
	// own counters belong to the item's owner, and are always in it.
	own place = iota
	// lodger counters share their owner's item, unless it is crowded.
	lodger
	// away counters are lodgers that were sent to an item of their own. Their
	// demand takes nothing: it keeps the owner's item from opening a second copy.
	away
)

// An action is what a claim does with its demands.
type action uint8

const (
	take     action = iota // charge all of them, or none
	giveBack               // undo a take
	look                   // judge them, and change nothing
)

// An outcome is an item's answer to a claim.
type outcome uint8

const (
	fits outcome = iota
	refused
	// replan means that nothing was decided, as a counter is not where the claim
	// expected, or a calendar window ended before the claim was replayed.
	replan
)

// A claim is the part of one request that concerns one item.
type claim struct {
	action  action
	demands []demand
	outcome outcome
}

// prepare fixes the calendar windows of an attempt made at now.
func (c *claim) prepare(now int64) {
	for i := range c.demands {
		if d := &c.demands[i]; d.algorithm == Calendar {
			d.closes = d.meter.window.calendarEnd(now, d.meter.zone)
		}
	}
}

// horizon is the latest that the claim can make anything in its item expire.
func (c *claim) horizon(now int64) (latest int64) {
	for i := range c.demands {
		latest = max(latest, c.demands[i].horizon(now))
	}
	return latest
}
