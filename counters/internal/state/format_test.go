package state

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	value, err := os.ReadFile("../../testdata/v1/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestFormat1IsWrittenByteForByte(t *testing.T) {
	value := fixture(t, "item")
	entry, _, _ := cutFrame(value)
	first := value[:frameHead+len(entry.rest)+frameTail]
	var it Item
	if _, err := it.Decode(first); err != nil || !bytes.Equal(it.Encode(nil), first) {
		t.Errorf("the item %x became %x, %v", first, it.Encode(nil), err)
	}

	log := value[len(first):]
	entry, _, _ = cutFrame(log)
	tag, generation, at := entry.id(), entry.id(), entry.number(0, maxField)
	var op ItemOp
	op.decode(&entry, at)
	if again := (&Entry{Tag: tag, Generation: generation, At: at, Ops: []*ItemOp{&op}}).Encode(nil); !bytes.Equal(again, log) {
		t.Errorf("the log entry %x became %x", log, again)
	}

	controls, err := DecodeControls(fixture(t, "marks"))
	if value = controls.Encode(); err != nil || len(controls) != 2 || value[1] != format1 {
		t.Errorf("the controls %v became %x, %v", controls, value, err)
	}
}

func TestAnyDamageToAnItemIsNoticed(t *testing.T) {
	value := fixture(t, "item")
	for i := range value {
		damaged := bytes.Clone(value)
		damaged[i] ^= 0x10
		if _, err := new(Item).Decode(damaged); !errors.Is(err, errCorrupt) {
			t.Fatalf("with byte %d changed: %v", i, err)
		}
	}
}

func TestAnItemTooLargeIsCoarsenedKeepingItsCountAndFreeingNothingEarly(t *testing.T) {
	const hits = maxItemSize/2 + 1 // of two bytes each, and an odd number
	c := counter{algorithm: Sliding, used: hits, expires: hits}
	var want []hit
	for expires := int64(1); expires <= hits; expires++ {
		c.hits = append(c.hits, hit{expires, 1})
		if expires%2 == 0 {
			want = append(want, hit{expires, 2})
		}
	}
	want = append(want, hit{hits, 1})

	var read Item
	value := (&Item{counters: []counter{c}}).Compact(nil, &Item{})
	if _, err := read.Decode(value); err != nil || len(value) > maxItemSize || len(read.counters[0].hits) != len(want) {
		t.Fatalf("it has %d bytes, %v; want %d hits", len(value), err, len(want))
	}
	for i, got := range read.counters[0].hits {
		if got != want[i] {
			t.Fatalf("hit %d is %+v, want %+v", i, got, want[i])
		}
	}
}

// framed gives a payload a true checksum, so that the fuzzer gets past it.
func framed(payload []byte) []byte { return endFrame(append(beginFrame(nil, format2), payload...)) }

// timesAreRealistic says whether the item's times are within 4,000 years of 1970. Near
// the end of the format's range, a replayed entry can take a time past what can be stored.
func timesAreRealistic(it *Item) bool {
	times := []int64{it.Written, it.KeptUntil, it.spilledUntil}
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
	first, log, _ := cutFrame(fixture(f, "item"))
	entry, _, _ := cutFrame(log)
	f.Add(first.rest, entry.rest)
	f.Fuzz(func(t *testing.T, first, entry []byte) {
		var read, it, again Item
		_, _ = read.Decode(first) // as a whole value, it must only not panic
		value := framed(first)
		if len(entry) > 0 {
			value = append(value, framed(entry)...)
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
		if _, err := again.Decode(it.Encode(nil)); err != nil {
			t.Fatalf("the encoding of %+v does not decode: %v", it, err)
		}
		unused := cmpopts.IgnoreFields(counter{}, "refilledAt") // only a bucket's is stored
		if diff := cmp.Diff(it, again, cmp.AllowUnexported(Item{}, counter{}, hit{}), cmpopts.EquateEmpty(), unused); diff != "" {
			t.Fatalf("an item changed by being written and read:\n%s", diff)
		}
	})
}

func FuzzControls(f *testing.F) {
	payload, _, _ := cutFrame(fixture(f, "marks"))
	f.Add(payload.rest)
	f.Fuzz(func(t *testing.T, payload []byte) {
		controls, err := DecodeControls(framed(payload))
		if err != nil {
			return
		}
		if again, err := DecodeControls(controls.Encode()); err != nil || !cmp.Equal(controls, again) {
			t.Fatalf("%+v became %+v, %v", controls, again, err)
		}
	})
}
