package state

import "slices"

const (
	// Another replica may compact a log entry before its writer has read it back. So the
	// item keeps each entry's results for this long, and within this many bytes in all.
	// A moment would do, but for clocks that differ.
	resultsLife = 120_000
	resultsSize = 16 << 10
	// A log entry's tag is its writer's random id, with a serial number in these low bits.
	serialBits = 16
)

// NextTag is the tag of a writer's next log entry. Start from a random number.
func NextTag(last uint64) uint64 { return last>>serialBits<<serialBits | (last+1)%(1<<serialBits) }

// An Entry is one commit, as it is appended to an item's log.
type Entry struct {
	Tag        uint64
	Generation uint64 // it is skipped if the item has another
	At         int64
	// Rewinds has the item brought back to At, if it is far ahead. Format 2 always does that.
	Rewinds bool
	// Copy, if any, is an encoded item that is merged in before the ops are applied.
	// The item takes its generation.
	Copy []byte
	Ops  []*ItemOp // with one Writer
}

// The flags of a counter in a log entry.
const (
	flagShadow   = 1 << iota
	flagVerified // only in format 2
)

// Encode writes the entry over buffer, as a frame:
//
//	tag, generation, time, in format 2 sections for the writer and the copy,
//	and for each op: action, count of counters, and for each:
//	id, algorithm, placement, flags, reset, window, size, cost, then
//	rate (bucket), calendarEnd (calendar), chargedUntil (refund or spilled)
func (e *Entry) Encode(buffer []byte) []byte {
	version := byte(format1)
	if e.Rewinds || len(e.Copy) > 0 || slices.ContainsFunc(e.Ops, (*ItemOp).needsFormat2) {
		version = format2
	}
	b := appendNumber(appendID(appendID(beginFrame(buffer, version), e.Tag), e.Generation), e.At)
	if version == format2 {
		if len(e.Ops) > 0 && e.Ops[0].Writer != 0 {
			b = appendSection(b, writerSection, appendID(nil, e.Ops[0].Writer))
		}
		b = appendNumber(appendSection(b, mergeSection, e.Copy), endOfSections)
	}
	for _, op := range e.Ops {
		b = appendNumber(appendNumber(b, op.Action), len(op.Counters))
		for i := range op.Counters {
			c := &op.Counters[i]
			b = appendNumber(appendNumber(appendID(b, c.ID), c.Algorithm), c.Placement)
			flags := bit(c.Shadow)*flagShadow | bit(c.Verified)*flagVerified
			b = appendNumber(appendNumber(b, flags), c.Reset)
			b = appendNumber(appendNumber(appendNumber(b, c.Window), c.Size), c.Cost)
			if c.Algorithm == Bucket {
				b = appendNumber(b, c.Rate)
			}
			if c.Algorithm == Calendar {
				b = appendTime(b, c.CalendarEnd, e.At)
			}
			if op.Action == Refund || c.Placement.Elsewhere() {
				b = appendTime(b, c.ChargedUntil, e.At)
			}
		}
	}
	return endFrame(b)
}

func (op *ItemOp) needsFormat2() bool {
	return op.Writer != 0 || op.Action == Overdraw ||
		slices.ContainsFunc(op.Counters, func(c CounterOp) bool { return c.Verified || c.Placement == Listed })
}

func (op *ItemOp) decode(r *reader, now int64) {
	op.Action, op.Counters = Action(r.number(0, int64(Overdraw))), op.Counters[:0]
	for range r.count() {
		c := CounterOp{ID: r.id()}
		c.Algorithm, c.Placement = r.algorithm(), Placement(r.number(0, int64(Listed)))
		flags := r.number(0, maxField)
		c.Shadow, c.Verified = flags&flagShadow != 0, flags&flagVerified != 0
		c.Reset = r.number(0, maxField)
		c.Window, c.Size, c.Cost = r.number(MinWindow, MaxWindow), r.number(0, MaxLimit), r.number(0, MaxLimit)
		if c.Algorithm == Bucket {
			c.Rate = r.number(1, MaxLimit)
		}
		if c.Algorithm == Calendar {
			c.CalendarEnd = r.time(now)
		}
		if op.Action == Refund || c.Placement.Elsewhere() {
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
		if generation == it.Generation && r.version >= format2 {
			it.Rewind(at)
		}
		now := it.TimeAt(at)
		// An entry for another generation is skipped, and has empty results. Its writer may know
		// of charges that this item lacks, or may have given up on it and counted it elsewhere.
		if generation == it.Generation {
			op.Writer = it.replaySections(&r, now)
			it.results = it.results.withoutWriterOf(tag)
			for r.more() {
				op.decode(&r, at)
				op.Generation = generation
				it.Apply(&op, now)
				results = op.appendResults(results, now)
			}
		}
		if r.bad {
			return errCorrupt
		}
		it.results = appendBytes(appendNumber(appendID(it.results, tag), now), results)
	}
	return nil
}

// replaySections merges in an entry's copy, if it has one, and returns its ops' Writer.
func (it *Item) replaySections(r *reader, now int64) (writer uint64) {
	r.sections(func(kind section, body *reader) {
		if kind == writerSection {
			writer = body.id()
		}
		if kind == mergeSection {
			var other Item
			if _, err := other.decodeFirstFrame(body.rest); err != nil {
				body.fail()
				return
			}
			it.Merge(&other, now)
			it.Generation = other.Generation
		}
	})
	return writer
}

// entryResults holds, for each recent log entry, oldest first: tag, time, length, results.
type entryResults []byte

func (r *reader) entryResult() (tag uint64, at int64, results reader) {
	return r.id(), r.number(0, maxField), reader{rest: r.bytes(r.count())}
}

// A Fate is what an item can tell of a log entry.
type Fate uint8

// The fates.
const (
	Unknown Fate = iota
	Skipped      // nothing was charged
	Applied
)

// ReadResults fills in the entry's ops, if the item has applied them.
func (it *Item) ReadResults(e *Entry) Fate {
	for r := (reader{rest: it.results}); r.more(); {
		tag, at, results := r.entryResult()
		if tag != e.Tag {
			continue
		}
		if !results.more() {
			return Skipped
		}
		for _, op := range e.Ops {
			op.readResults(&results, at, at-e.At)
		}
		if !results.bad {
			return Applied
		}
	}
	return Unknown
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

// readResults reads what was decided at now, which was ahead of the op's own clock by lead.
func (op *ItemOp) readResults(r *reader, now, lead int64) {
	op.Outcome = Outcome(r.number(0, int64(Retry)))
	for i := range op.Counters {
		c, flags := &op.Counters[i], r.number(0, flagsAll)
		c.Result = Result{Refused: flags&flagRefused != 0, Used: r.number(0, maxField), Until: r.time(now)}
		c.Misplaced, c.ChargedUntil = flags&flagMisplaced != 0, 0
		if flags&flagCharged != 0 {
			c.ChargedUntil = r.time(c.Result.Until)
		}
		c.Result.Until -= rewindBy(c.Result.Until-now, lead)
	}
}
