package counters

import "math/rand/v2"

// When replicas compete for a hot item, compare-and-swap starves whichever is
// furthest from the store. So a replica that loses appends its claims to the
// item instead, which cannot fail, and reads the item back. Every reader replays
// the appended entries in order and reaches the same verdicts; the next
// compare-and-swap folds them into the counters.

const (
	// foldAt is the size of log at which a replica folds instead of appending. It
	// doubles with each fold that the replica loses, so that those near the store
	// do the folding, and a distant one seldom waits for it.
	foldAt       = 1 << 10
	maxLostFolds = 3

	// Another replica may fold an entry before its writer has read it back.
	// A receipt then has the verdicts, for this long and within this size.
	receiptLife  = 500
	receiptsSize = 16 << 10

	// An entry's tag is its writer, with a serial number in this many low bits.
	serialBits = 16
)

// nextTag follows a slot's last tag. From 0, it draws the slot's name as a writer.
func nextTag(last uint64) uint64 {
	if last == 0 {
		last = rand.Uint64()
	}
	return last>>serialBits<<serialBits | (last+1)%(1<<serialBits)
}

// encodeEntry writes one frame of the log:
//
//	tag, generation, time, and for each claim: action, count of demands, and for each:
//	counter, algorithm, place, shadow, reset, window, size, cost, then
//	rate (bucket), closes (calendar), charged (give-back or away)
func encodeEntry(buffer []byte, tag, generation uint64, now int64, steps []*step) []byte {
	b := appendNumber(appendID(appendID(beginFrame(buffer), tag), generation), now)
	for _, s := range steps {
		b = appendNumber(appendNumber(b, s.action), len(s.demands))
		for i := range s.demands {
			d := &s.demands[i]
			b = appendNumber(appendNumber(appendID(b, d.counter), d.algorithm), d.place)
			b = appendNumber(appendNumber(b, bit(d.shadow)), d.reset)
			b = appendNumber(appendNumber(appendNumber(b, d.window), d.size), d.cost)
			if d.algorithm == Bucket {
				b = appendNumber(b, d.rate)
			}
			if d.algorithm == Calendar {
				b = appendTime(b, d.closes, now)
			}
			if s.action == giveBack || d.place == away {
				b = appendTime(b, d.charged, now)
			}
		}
	}
	return endFrame(b)
}

func (c *claim) decode(f *fields, now int64) {
	c.action, c.demands = action(f.number(0, int64(look))), c.demands[:0]
	for range f.count() {
		d := demand{counter: f.id()}
		d.algorithm, d.place = f.algorithm(), place(f.number(0, int64(away)))
		d.shadow, d.reset = f.number(0, 1) == 1, Epoch(f.number(0, maxField))
		d.window, d.size, d.cost = f.number(second, maxWindow), f.number(0, MaxLimit), f.number(0, MaxLimit)
		if d.algorithm == Bucket {
			d.rate = f.number(1, MaxLimit)
		}
		if d.algorithm == Calendar {
			d.closes = f.time(now)
		}
		if c.action == giveBack || d.place == away {
			d.charged = f.time(now)
		}
		c.demands = append(c.demands, d)
	}
}

// replay applies the entries of a log, and leaves a receipt for each.
func (it *item) replay(log []byte) error {
	var c claim
	var verdicts []byte
	for len(log) > 0 {
		f, rest, err := cutFrame(log)
		if err != nil {
			return err
		}
		log = rest
		tag, generation, at := f.id(), f.id(), f.number(0, maxField)
		if generation != it.generation && !f.bad {
			// It was meant for an item since lost or refilled. Its writer knows of
			// charges that this one may lack, and will merge them in before it asks again.
			continue
		}
		now := it.timeFor(at)
		verdicts = verdicts[:0]
		for f.more() {
			c.decode(&f, at)
			it.apply(&c, now)
			verdicts = c.appendVerdicts(verdicts, now)
		}
		if f.bad {
			return errCorrupt
		}
		it.receipts = it.receipts.withoutWriterOf(tag)
		it.receipts = append(appendNumber(appendNumber(appendID(it.receipts, tag), now), len(verdicts)), verdicts...)
	}
	return nil
}

// receipts is a series of: tag, time, length, verdicts. The oldest is first.
type receipts []byte

func cutReceipt(f *fields) (tag uint64, at int64, verdicts fields) {
	return f.id(), f.number(0, maxField), fields{rest: f.bytes(f.count())}
}

// deliver fills in the verdicts of the entry with this tag, if it is known.
func (r receipts) deliver(tag uint64, steps []*step) bool {
	for f := (fields{rest: r}); f.more(); {
		if found, at, verdicts := cutReceipt(&f); found == tag {
			for _, s := range steps {
				s.readVerdicts(&verdicts, at)
			}
			return !verdicts.bad
		}
	}
	return false
}

// withoutWriterOf removes, in place, the receipt of a writer's last entry. It has
// one commit in flight, so with a new entry it has no more use for that one.
func (r receipts) withoutWriterOf(tag uint64) receipts {
	for f := (fields{rest: r}); f.more(); {
		start := len(r) - len(f.rest)
		if found, _, _ := cutReceipt(&f); found>>serialBits == tag>>serialBits {
			return append(r[:start], f.rest...)
		}
	}
	return r
}

// recent is the receipts worth keeping at now.
func (r receipts) recent(now int64) receipts {
	for f := (fields{rest: r}); f.more(); r = f.rest {
		if _, at, _ := cutReceipt(&f); at > now-receiptLife && len(f.rest) < receiptsSize {
			return r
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

func (c *claim) appendVerdicts(b []byte, now int64) []byte {
	b = appendNumber(b, c.outcome)
	for i := range c.demands {
		d := &c.demands[i]
		b = appendNumber(b, bit(d.result.Refused)*flagRefused|bit(d.misplaced)*flagMisplaced|bit(d.charged != 0)*flagCharged)
		b = appendTime(appendNumber(b, d.result.Used), d.result.Until, now)
		if d.charged != 0 {
			b = appendTime(b, d.charged, d.result.Until)
		}
	}
	return b
}

func (c *claim) readVerdicts(f *fields, now int64) {
	c.outcome = outcome(f.number(0, int64(replan)))
	for i := range c.demands {
		d := &c.demands[i]
		flags := f.number(0, flagsAll)
		d.result = Result{Refused: flags&flagRefused != 0, Used: f.number(0, maxField), Until: f.time(now)}
		d.misplaced, d.charged = flags&flagMisplaced != 0, 0
		if flags&flagCharged != 0 {
			d.charged = f.time(d.result.Until)
		}
	}
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}
