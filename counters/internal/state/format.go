package state

// maxItemSize keeps an item, with its log, well inside memcached's 1 MiB.
const maxItemSize = 512 << 10

// Compact encodes the item to replace previous in the store, with an empty log. It drops
// old entry results, by previous's time, as this replica's clock may lead their writers'.
//
// If the item is too large, it joins its sliding counters' hits in pairs, and halves the
// ledgers. Only a raised limit or a fault on hundreds of replicas makes that happen.
func (it *Item) Compact(buffer []byte, previous *Item) []byte {
	it.KeptUntil, it.results = max(it.KeptUntil, previous.KeptUntil), it.results.recent(previous.Written)
	buffer = it.Encode(buffer)
	for halvings := 0; halvings < 8 && len(buffer) > maxItemSize; halvings++ {
		for i := range it.counters {
			c := &it.counters[i]
			halved := c.hits[:0]
			for j, h := range c.hits {
				halved = appendHit(halved, h, j%2 == 1)
			}
			c.hits, c.ledger = halved, c.ledger.halved()
		}
		buffer = it.Encode(buffer)
	}
	return buffer
}

// Encode writes the item's first frame over buffer. Log entries are appended behind it.
//
//	generation, written, keptUntil, spilledUntil, entry results, count of counters,
//	and for each: id, algorithm, reset, then
//	  first-request, calendar: used, expires
//	  bucket:                  used, expires, refilledAt, part
//	  sliding:                 count of hits, and for each: expires, amount
//	and in format 2, sections for the ledgers and the listed counters
func (it *Item) Encode(buffer []byte) []byte {
	b := appendNumber(appendID(beginFrame(buffer, format1), it.Generation), it.Written)
	b = appendTime(b, it.KeptUntil, it.Written)
	b = appendTime(b, max(it.spilledUntil, it.Written), it.Written)
	b = appendBytes(b, []byte(it.results))
	b = appendNumber(b, len(it.counters))
	var ledgers []byte
	for i := range it.counters {
		c := &it.counters[i]
		if b = c.encode(b, it.Written); c.ledger != nil {
			ledgers = c.ledger.encode(appendNumber(ledgers, i))
		}
	}
	if listed := it.encodeListed(); len(ledgers)+len(listed) > 0 {
		b = appendNumber(appendSection(appendSection(b, ledgersSection, ledgers), spilledSection, listed), endOfSections)
		b[1] = format2
	}
	return endFrame(b)
}

func (c *counter) encode(b []byte, written int64) []byte {
	b = appendNumber(appendNumber(appendID(b, c.id), c.algorithm), c.reset)
	if c.algorithm == Sliding {
		b = appendNumber(b, len(c.hits))
		previous := written
		for _, h := range c.hits {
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

// Decode reads a stored value into the item's memory and replays its log, whose size it
// returns. After an error the item is empty.
func (it *Item) Decode(value []byte) (logSize int, err error) {
	log, err := it.decodeFirstFrame(value)
	if err == nil {
		err = it.replay(log)
	}
	if err != nil {
		*it = Item{}
		return 0, err
	}
	return len(log), nil
}

func (it *Item) decodeFirstFrame(value []byte) (rest []byte, err error) {
	r, rest, err := cutFrame(value)
	it.Generation, it.Written = r.id(), r.number(0, maxField)
	it.KeptUntil, it.spilledUntil = r.time(it.Written), r.time(it.Written)
	it.results = append(it.results[:0], r.bytes(r.count())...)
	it.listed, it.counters = nil, resized(it.counters, r.count())
	for i := range it.counters {
		it.counters[i].decode(&r, it.Written)
		if i > 0 && it.counters[i].id <= it.counters[i-1].id {
			r.fail()
		}
	}
	r.sections(func(kind section, body *reader) {
		for kind == ledgersSection && body.more() {
			if i, l := body.number(0, maxField), decodeLedger(body); i < int64(len(it.counters)) {
				it.counters[i].ledger = l
			} else {
				body.fail()
			}
		}
		if kind == spilledSection {
			it.decodeListed(body)
		}
	})
	if err == nil && (r.bad || r.more()) {
		err = errCorrupt
	}
	return rest, err
}

func (c *counter) decode(r *reader, written int64) {
	*c = counter{id: r.id(), algorithm: r.algorithm(), reset: r.number(0, maxField), hits: c.hits[:0]}
	if c.algorithm == Sliding {
		c.hits, c.expires = resized(c.hits, r.count()), written
		for i := range c.hits {
			h := hit{expires: r.time(c.expires), amount: r.number(1, maxField)}
			if i > 0 && h.expires < c.expires || h.expires > maxField || c.used > maxField {
				r.fail()
			}
			c.hits[i], c.expires, c.used = h, h.expires, c.used+h.amount
		}
		return
	}
	c.used, c.expires = r.number(0, maxField), r.time(written)
	if c.algorithm == Bucket {
		c.refilledAt, c.part = r.time(written), r.number(0, MaxWindow)
	}
}
