package state

const (
	// Another replica may compact a log entry before its writer has read it back. So the
	// item keeps each entry's results for this long, and within this many bytes in all.
	resultsLife = 500
	resultsSize = 16 << 10
	// A log entry's tag is its writer's random id, with a serial number in these low bits.
	serialBits = 16
)

// NextTag is the tag of a writer's next log entry. Start from a random number.
func NextTag(last uint64) uint64 { return last>>serialBits<<serialBits | (last+1)%(1<<serialBits) }

// EncodeEntry writes one log entry over buffer, as a frame:
//
//	tag, generation, time, and for each op: action, count of counters, and for each:
//	id, algorithm, placement, shadow, reset, window, size, cost, then
//	rate (bucket), calendarEnd (calendar), chargedUntil (refund or spilled)
func EncodeEntry(buffer []byte, tag, generation uint64, now int64, ops []*ItemOp) []byte {
	b := appendNumber(appendID(appendID(beginFrame(buffer), tag), generation), now)
	for _, op := range ops {
		b = appendNumber(appendNumber(b, op.Action), len(op.Counters))
		for i := range op.Counters {
			c := &op.Counters[i]
			b = appendNumber(appendNumber(appendID(b, c.ID), c.Algorithm), c.Placement)
			b = appendNumber(appendNumber(b, bit(c.Shadow)), c.Reset)
			b = appendNumber(appendNumber(appendNumber(b, c.Window), c.Size), c.Cost)
			if c.Algorithm == Bucket {
				b = appendNumber(b, c.Rate)
			}
			if c.Algorithm == Calendar {
				b = appendTime(b, c.CalendarEnd, now)
			}
			if op.Action == Refund || c.Placement == Spilled {
				b = appendTime(b, c.ChargedUntil, now)
			}
		}
	}
	return endFrame(b)
}

func (op *ItemOp) decode(r *reader, now int64) {
	op.Action, op.Counters = Action(r.number(0, int64(Peek))), op.Counters[:0]
	for range r.count() {
		c := CounterOp{ID: r.id()}
		c.Algorithm, c.Placement = r.algorithm(), Placement(r.number(0, int64(Spilled)))
		c.Shadow, c.Reset = r.number(0, 1) == 1, r.number(0, maxField)
		c.Window, c.Size, c.Cost = r.number(MinWindow, MaxWindow), r.number(0, MaxLimit), r.number(0, MaxLimit)
		if c.Algorithm == Bucket {
			c.Rate = r.number(1, MaxLimit)
		}
		if c.Algorithm == Calendar {
			c.CalendarEnd = r.time(now)
		}
		if op.Action == Refund || c.Placement == Spilled {
			c.ChargedUntil = r.time(now)
		}
		op.Counters = append(op.Counters, c)
	}
}

// replay applies the entries of a log in order, and keeps the results of each.
func (it *Item) replay(log []byte) error {
	var op ItemOp
	var results []byte
	for len(log) > 0 {
		r, rest, err := cutFrame(log)
		if err != nil {
			return err
		}
		log, results = rest, results[:0]
		tag, generation, at := r.id(), r.id(), r.number(0, maxField)
		if generation != it.Generation && !r.bad {
			// The entry was meant for an item that has since been lost or refilled. Its writer
			// may know of charges that this item lacks, and merges them in before it asks again.
			continue
		}
		now := it.TimeAt(at)
		for r.more() {
			op.decode(&r, at)
			it.Apply(&op, now)
			results = op.appendResults(results, now)
		}
		if r.bad {
			return errCorrupt
		}
		it.results = it.results.withoutWriterOf(tag)
		it.results = append(appendNumber(appendNumber(appendID(it.results, tag), now), len(results)), results...)
	}
	return nil
}

// entryResults holds, for each recent log entry, oldest first: tag, time, length, results.
type entryResults []byte

func (r *reader) entryResult() (tag uint64, at int64, results reader) {
	return r.id(), r.number(0, maxField), reader{rest: r.bytes(r.count())}
}

// ReadResults fills in the ops of the log entry with this tag, if the item has its results.
func (it *Item) ReadResults(tag uint64, ops []*ItemOp) bool {
	for r := (reader{rest: it.results}); r.more(); {
		if found, at, results := r.entryResult(); found == tag {
			for _, op := range ops {
				op.readResults(&results, at)
			}
			return !results.bad
		}
	}
	return false
}

// withoutWriterOf removes, in place, the results of the last entry by tag's writer. A
// writer has one commit in flight, so its new entry shows that it is done with them.
func (e entryResults) withoutWriterOf(tag uint64) entryResults {
	for r := (reader{rest: e}); r.more(); {
		start := len(e) - len(r.rest)
		if found, _, _ := r.entryResult(); found>>serialBits == tag>>serialBits {
			return append(e[:start], r.rest...)
		}
	}
	return e
}

// recent is the results that are worth keeping at now.
func (e entryResults) recent(now int64) entryResults {
	for r := (reader{rest: e}); r.more(); e = r.rest {
		if _, at, _ := r.entryResult(); at > now-resultsLife && len(r.rest) < resultsSize {
			return e
		}
	}
	return nil
}

const (
	flagRefused = 1 << iota
	flagMisplaced
	flagCharged
	flagsAll = 1<<iota - 1
)

func (op *ItemOp) appendResults(b []byte, now int64) []byte {
	b = appendNumber(b, op.Outcome)
	for i := range op.Counters {
		c := &op.Counters[i]
		b = appendNumber(b, bit(c.Result.Refused)*flagRefused|bit(c.Misplaced)*flagMisplaced|bit(c.ChargedUntil != 0)*flagCharged)
		b = appendTime(appendNumber(b, c.Result.Used), c.Result.Until, now)
		if c.ChargedUntil != 0 {
			b = appendTime(b, c.ChargedUntil, c.Result.Until)
		}
	}
	return b
}

func (op *ItemOp) readResults(r *reader, now int64) {
	op.Outcome = Outcome(r.number(0, int64(Retry)))
	for i := range op.Counters {
		c, flags := &op.Counters[i], r.number(0, flagsAll)
		c.Result = Result{Refused: flags&flagRefused != 0, Used: r.number(0, maxField), Until: r.time(now)}
		c.Misplaced, c.ChargedUntil = flags&flagMisplaced != 0, 0
		if flags&flagCharged != 0 {
			c.ChargedUntil = r.time(c.Result.Until)
		}
	}
}
