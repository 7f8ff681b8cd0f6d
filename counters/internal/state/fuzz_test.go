package state

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// framed gives a payload a true checksum, so that the fuzzer gets past it.
func framed(payload []byte) []byte { return framedAs(format2, payload) }

func framedAs(version byte, payload []byte) []byte {
	return endFrame(append(beginFrame(nil, version), payload...))
}

// timesAreRealistic says whether the item's times are within 4,000 years of 1970. Near
// the end of the format's range, a replayed entry can take a time past what can be stored.
func timesAreRealistic(it *Item) bool {
	times := []int64{it.Written, it.KeptUntil, it.spilledUntil}
	for _, l := range it.listed {
		times = append(times, l.until)
	}
	for _, c := range it.counters {
		times = append(times, c.expires, c.refilledAt)
		for _, h := range c.hits {
			times = append(times, h.expires)
		}
	}
	for _, t := range times {
		if max(t, -t) > maxField/8 {
			return false
		}
	}
	return true
}

func FuzzItem(f *testing.F) {
	for _, name := range []string{"v1/item", "v2/log"} {
		first, log, _ := cutFrame(fixture(f, name))
		entry, _, _ := cutFrame(log)
		f.Add(first.version == format2, first.rest, entry.rest)
	}
	f.Fuzz(func(t *testing.T, inFormat2 bool, first, entry []byte) {
		var read, it, again Item
		_, _ = read.Decode(first) // as a whole value, it must only not panic
		version := byte(format1 + bit(inFormat2))
		value := framedAs(version, first)
		if len(entry) > 0 {
			value = append(value, framedAs(version, entry)...)
		}
		if _, err := read.Decode(value); err != nil {
			return
		}
		read.results = read.results.recent(read.Written)
		read.ReadResults(&Entry{Ops: []*ItemOp{{Counters: make([]CounterOp, 2)}}}) // nor must these
		if !timesAreRealistic(&read) {
			return
		}
		it.CopyFrom(&read, read.Written)
		it.spilledUntil = max(it.spilledUntil, it.Written)
		it.listed = slices.DeleteFunc(it.listed, func(l listed) bool { return l.until <= it.Written })
		if _, err := again.Decode(it.Encode(nil)); err != nil {
			t.Fatalf("the encoding of %+v does not decode: %v", it, err)
		}
		unused := cmpopts.IgnoreFields(counter{}, "refilledAt") // only a bucket's is stored
		fields := cmp.AllowUnexported(Item{}, counter{}, hit{}, ledger{}, part{}, listed{})
		if diff := cmp.Diff(it, again, fields, cmpopts.EquateEmpty(), unused); diff != "" {
			t.Fatalf("an item changed by being written and read:\n%s", diff)
		}
	})
}

// fuzzRoundTrip checks that whatever decodes is the same after being encoded and decoded again.
func fuzzRoundTrip[T any](f *testing.F, seed string, decode func([]byte) (T, error), encode func(T) []byte) {
	payload, _, _ := cutFrame(fixture(f, seed))
	f.Add(payload.rest)
	f.Fuzz(func(t *testing.T, payload []byte) {
		read, err := decode(framed(payload))
		if err != nil {
			return
		}
		if again, err := decode(encode(read)); err != nil || !cmp.Equal(read, again, cmpopts.EquateEmpty()) {
			t.Fatalf("%+v became %+v, %v", read, again, err)
		}
	})
}

func FuzzControls(f *testing.F) { fuzzRoundTrip(f, "v1/marks", DecodeControls, Controls.Encode) }

func FuzzHandover(f *testing.F) {
	fuzzRoundTrip(f, "v2/handover", DecodeHandover, func(h *Handover) []byte {
		value, _ := h.Encode()
		return value
	})
}

func FuzzSnapshot(f *testing.F) {
	type contents struct {
		Controls Controls
		Items    []SavedItem
	}
	fuzzRoundTrip(f, "v2/state", func(value []byte) (c contents, err error) {
		c.Controls, c.Items, err = DecodeSnapshot(value)
		return c, err
	}, func(c contents) []byte {
		snapshot := NewSnapshot(c.Controls)
		for _, item := range c.Items {
			snapshot.Add(item)
		}
		return snapshot.Encode()
	})
}
