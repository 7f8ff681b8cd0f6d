package counters

// maxItemSize keeps an item, with its log, well inside memcached's 1 MiB.
const maxItemSize = 512 << 10

// encode writes the item's first frame; log entries may be appended behind it.
//
//	generation, written, keptUntil, spilledUntil, receipts, count of counters,
//	and for each: id, algorithm, reset, then
//	  first-request, calendar: used, expires
//	  bucket:                  used, expires, refilledAt, part
//	  sliding:                 count of hits, and for each: expires, amount
func (it *item) encode(buffer []byte) []byte {
	b := appendID(beginFrame(buffer), it.generation)
	b = appendNumber(b, it.written)
	b = appendTime(b, it.keptUntil, it.written)
	b = appendTime(b, max(it.spilledUntil, it.written), it.written)
	b = append(appendNumber(b, len(it.receipts)), it.receipts...)
	b = appendNumber(b, len(it.counters))
	for i := range it.counters {
		b = it.counters[i].encode(b, it.written)
	}
	return endFrame(b)
}

func (c *counter) encode(b []byte, written int64) []byte {
	b = appendNumber(appendNumber(appendID(b, c.id), c.algorithm), c.reset)
	if c.algorithm == Sliding {
		b = appendNumber(b, len(c.log))
		previous := written
		for _, h := range c.log {
			b = appendNumber(appendTime(b, h.expires, previous), h.amount)
			previous = h.expires
		}
		return b
	}
	b = appendTime(appendNumber(b, c.used), c.expires, written)
	if c.algorithm == Bucket {
		b = appendNumber(appendTime(b, c.refilledAt, written), c.part)
	}
	return b
}

// decode reads a value into the item's room and replays its log, whose size it
// returns. After an error the item is empty.
func (it *item) decode(value []byte) (logSize int, err error) {
	f, log, err := cutFrame(value)
	it.generation = f.id()
	it.written = f.number(0, maxField)
	it.keptUntil = f.time(it.written)
	it.spilledUntil = f.time(it.written)
	it.receipts = append(it.receipts[:0], f.bytes(f.count())...)
	it.counters = resized(it.counters, f.count())
	for i := range it.counters {
		it.counters[i].decode(&f, it.written)
		if i > 0 && it.counters[i].id <= it.counters[i-1].id {
			f.fail()
		}
	}
	if err == nil && (f.bad || f.more()) {
		err = errCorrupt
	}
	if err == nil {
		err = it.replay(log)
	}
	if err != nil {
		*it = item{}
		return 0, err
	}
	return len(log), nil
}

func (c *counter) decode(f *fields, written int64) {
	*c = counter{id: f.id(), algorithm: f.algorithm(), reset: Epoch(f.number(0, maxField)), log: c.log[:0]}
	if c.algorithm == Sliding {
		c.log = resized(c.log, f.count())
		c.expires = written
		for i := range c.log {
			h := hit{expires: f.time(c.expires), amount: f.number(1, maxField)}
			if i > 0 && h.expires < c.expires || h.expires > maxField || c.used > maxField {
				f.fail()
			}
			c.log[i], c.expires, c.used = h, h.expires, c.used+h.amount
		}
		return
	}
	c.used, c.expires = f.number(0, maxField), f.time(written)
	if c.algorithm == Bucket {
		c.refilledAt, c.part = f.time(written), f.number(0, maxWindow)
	}
}
