package state

import (
	"cmp"
	"slices"
	"unsafe"
)

// maxParts bounds a ledger. A replica uses one part or two in each fault.
const maxParts = 128

// A ledger says who made some of a counter's charges, so that copies which have grown
// apart can be summed without counting anything twice. The counter's own fields already
// hold those charges: only a merge reads the ledger.
//
// Charges are recorded only around a fault. Those that are not form one history, in
// which the higher count holds all that the lower one does.
//
// A ledger is never changed, so copies of a counter can share it.
type ledger struct {
	parts []part // sorted by writer
	// floor is the oldest writer that is still recorded. The parts of older ones were
	// dropped for lack of room, and merge like charges that were never recorded.
	floor uint64
	// unverified says that a recorded charge opened the counter. Its replica may have
	// had an old copy, and so not known that the counter was open in another item.
	unverified bool
	// A bucket's rate, which a merge needs and has no op to take from.
	window, rate int64
}

// A part is the totals of one writer. They only grow, and only that writer adds to
// them, so of two copies of a part the greater holds all that the other does.
type part struct {
	writer            uint64
	charged, refunded int64
}

func (p part) net() int64 { return p.charged - p.refunded }

func (l *ledger) find(writer uint64) (i int, found bool) {
	return slices.BinarySearchFunc(l.parts, writer, func(p part, writer uint64) int { return cmp.Compare(p.writer, writer) })
}

// record returns l with a change that op made. opened says that it opened the counter.
func (l *ledger) record(change part, op *CounterOp, opened bool) *ledger {
	verifies := op.Verified && l != nil && l.unverified
	if change.writer == 0 && !verifies {
		return l
	}
	next := l.orEmpty()
	next.unverified = (next.unverified || opened) && !op.Verified
	if op.Algorithm == Bucket {
		next.window, next.rate = op.Window, op.Rate
	}
	if change.writer == 0 || change.writer < next.floor {
		return &next
	}
	i, found := next.find(change.writer)
	if found {
		change.charged, change.refunded = min(change.charged+next.parts[i].charged, maxField), min(change.refunded+next.parts[i].refunded, maxField)
	}
	next.parts = slices.Concat(next.parts[:i], []part{change}, next.parts[i+bit(found):])
	return next.keeping(maxParts)
}

func (l *ledger) orEmpty() ledger {
	if l == nil {
		return ledger{}
	}
	return *l
}

// keeping returns the ledger with only its n newest parts.
func (l ledger) keeping(n int) *ledger {
	if extra := len(l.parts) - n; extra > 0 {
		l.floor, l.parts = l.parts[extra-1].writer+1, l.parts[extra:]
	}
	return &l
}

func (l *ledger) halved() *ledger {
	if l == nil {
		return nil
	}
	return l.keeping(len(l.parts) / 2)
}

// union returns all that either ledger knows.
func (l ledger) union(other ledger) *ledger {
	both := ledger{floor: max(l.floor, other.floor), unverified: l.unverified && other.unverified, window: l.window, rate: l.rate}
	if both.rate == 0 {
		both.window, both.rate = other.window, other.rate
	}
	all := slices.Concat(l.parts, other.parts)
	slices.SortFunc(all, func(a, b part) int { return cmp.Compare(a.writer, b.writer) })
	for _, p := range all {
		if last := len(both.parts) - 1; last >= 0 && both.parts[last].writer == p.writer {
			both.parts[last] = part{p.writer, max(p.charged, both.parts[last].charged), max(p.refunded, both.parts[last].refunded)}
		} else if p.writer >= both.floor {
			both.parts = append(both.parts, p)
		}
	}
	return both.keeping(maxParts)
}

// beyond is the charges, less refunds, that l records and known does not.
func (l *ledger) beyond(known ledger) (sum int64) {
	for _, p := range l.parts {
		sum += p.net()
		if i, found := known.find(p.writer); found {
			sum -= known.parts[i].net()
		}
	}
	return sum
}

func (l *ledger) equal(other ledger) bool {
	return l.floor == other.floor && l.unverified == other.unverified && slices.Equal(l.parts, other.parts)
}

func (l *ledger) memory() int {
	if l == nil {
		return 0
	}
	return int(unsafe.Sizeof(*l)) + cap(l.parts)*int(unsafe.Sizeof(part{}))
}

// encode writes: floor, unverified, window, rate, count of parts, and for each: writer,
// charged, refunded.
func (l *ledger) encode(b []byte) []byte {
	b = appendNumber(appendNumber(appendNumber(appendID(b, l.floor), bit(l.unverified)), l.window), l.rate)
	b = appendNumber(b, len(l.parts))
	for _, p := range l.parts {
		b = appendNumber(appendNumber(appendID(b, p.writer), p.charged), p.refunded)
	}
	return b
}

func decodeLedger(r *reader) *ledger {
	l := &ledger{floor: r.id(), unverified: r.number(0, 1) == 1, window: r.number(0, MaxWindow), rate: r.number(0, MaxLimit)}
	l.parts = make([]part, r.number(0, maxParts))
	for i := range l.parts {
		l.parts[i] = part{r.id(), r.number(0, maxField), r.number(0, maxField)}
		if i > 0 && l.parts[i].writer <= l.parts[i-1].writer {
			r.fail()
		}
	}
	if l.rate != 0 && l.window < MinWindow {
		r.fail()
	}
	return l
}
