package state

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"
)

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	value, err := os.ReadFile("../../testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestFormat1IsWrittenByteForByte(t *testing.T) {
	value := fixture(t, "v1/item")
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

	controls, err := DecodeControls(fixture(t, "v1/marks"))
	if value = controls.Encode(); err != nil || len(controls) != 2 || value[1] != format1 {
		t.Errorf("the controls %v became %x, %v", controls, value, err)
	}
}

// everythingInFormat2 is an item with a ledger and a listed counter, and a log entry with a
// writer, a copy to merge, an overdraft, a refund and two shadows.
func everythingInFormat2() []byte {
	it, apart := Item{Generation: 1}, Item{Generation: 2}
	charge, listed := opOn(Sliding, Charge, 10, 5), opOn(Sliding, Charge, 0, 5)
	listed.Counters[0].ID, listed.Counters[0].Placement, listed.Counters[0].ChargedUntil = 8, Listed, epoch+hour
	it.Apply(charge, epoch)
	it.Apply(listed, epoch)
	apart.Apply(opOn(Sliding, Charge, 20, 6), epoch)

	refund, shadows := opOn(Sliding, Refund, 4, 7), opOn(Bucket, Charge, 2, 7)
	refund.Counters[0].ChargedUntil = charge.Counters[0].ChargedUntil
	shadows.Counters[0].ID, shadows.Counters[0].Shadow = 9, true
	shadows.Counters = append(shadows.Counters, shadows.Counters[0])
	shadows.Counters[1].ID, shadows.Counters[1].Size = 10, 1
	merging := Entry{Tag: 1, Generation: 1, At: epoch + 1, Copy: apart.Encode(nil), Ops: []*ItemOp{opOn(Sliding, Overdraw, 2000, 7)}}
	refunding := Entry{Tag: 2, Generation: 2, At: epoch + 2, Ops: []*ItemOp{refund, shadows}}
	return slices.Concat(it.Encode(nil), merging.Encode(nil), refunding.Encode(nil))
}

func TestFormat2IsWrittenByteForByteAndReplayedAlike(t *testing.T) {
	value := fixture(t, "v2/log")
	if got := everythingInFormat2(); !bytes.Equal(got, value) {
		t.Errorf("%x became %x", value, got)
	}
	var it Item
	if _, err := it.Decode(value); err != nil {
		t.Fatal(err)
	}
	used := map[uint64]int64{}
	for _, c := range it.counters {
		used[c.id] = c.used
	}
	if want := map[uint64]int64{7: 10 + 20 + 2000 - 4, 9: 2}; !maps.Equal(used, want) || !it.mayHaveSpilled(8, epoch) || it.mayHaveSpilled(9, epoch) {
		t.Errorf("it has %v used, want %v, and lists %v", used, want, it.listed)
	}
}

func TestASectionOfALaterReleaseIsSkipped(t *testing.T) {
	known, _, _ := cutFrame(fixture(t, "v1/item"))
	var want, got Item
	_, _ = want.decodeFirstFrame(fixture(t, "v1/item"))
	_, err := got.Decode(framed(appendNumber(appendSection(known.rest, 200, []byte("later")), endOfSections)))
	if err != nil || len(got.counters) == 0 || !bytes.Equal(got.Encode(nil), want.Encode(nil)) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestAnyDamageToAnItemIsNoticed(t *testing.T) {
	value := fixture(t, "v1/item")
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
