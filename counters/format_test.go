package counters

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// The files in testdata/v1 were written by the release that introduced format 1.
// They are never regenerated: every later release must read them.
func fixture(t testing.TB, name string) []byte {
	t.Helper()
	value, err := os.ReadFile("testdata/v1/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// A fixtureStore holds an item and the marks, and takes no write.
type fixtureStore struct {
	Store
	values map[string][]byte
}

func (s fixtureStore) Get(name string) (Stored, error) {
	if value, ok := s.values[name]; ok {
		return Stored{Value: value, Version: Version{Session: 1, Token: 1}}, nil
	}
	return Stored{}, nil
}

func (fixtureStore) Reconnected() <-chan struct{} { return nil }

var fixtureTime = time.Date(2027, 3, 1, 12, 0, 10, 0, time.UTC)

func fixtureCharges(t *testing.T) (charges []Charge) {
	t.Helper()
	window, _ := ParseWindow("1m")
	for a := FirstRequest; a <= Bucket; a++ {
		m, err := NewMeter("api", "key", a, window, nil)
		if err != nil {
			t.Fatal(err)
		}
		charges = append(charges, Charge{Meter: m, Subject: Known("key", "k").And(Stranger("ip", "::1")), Owner: Known("account", "acme"), Limit: 10})
	}
	return charges
}

// This pins the names of items and counters as well as their bytes.
func TestFormat1IsRead(t *testing.T) {
	store := fixtureStore{values: map[string][]byte{"api:sUFIUpEHMKyYW_woiksp6g": fixture(t, "item"), "marks": fixture(t, "marks")}}
	l := New(Options{Store: store, Now: func() time.Time { return fixtureTime.Add(2 * time.Second) }})
	defer l.Close()

	// Two were charged at the fixture's time, and three a second later, in the log.
	charges := fixtureCharges(t)
	if _, err := l.Take(t.Context(), charges, Fail); err != nil {
		t.Fatal(err)
	}
	for i, wait := range []int{58, 48, 58, 4} {
		if got := charges[i].Result; got.Used != 5 || got.Wait != time.Duration(wait)*time.Second {
			t.Errorf("%s: got %+v, want 5 used and a wait of %d s", charges[i].Meter.algorithm, got, wait)
		}
	}
	if marks := l.Marks(); !marks.Blocked(Known("key", "leaked"), fixtureTime) || marks.LastReset(Known("account", "acme")) != Epoch(fixtureTime.UnixMilli()) {
		t.Errorf("marks are %+v", marks)
	}
}

func TestAnyDamageToAnItemIsNoticed(t *testing.T) {
	value := fixture(t, "item")
	for i := range value {
		damaged := bytes.Clone(value)
		damaged[i] ^= 0x10
		if _, err := new(item).decode(damaged); err != errCorrupt { //nolint:errorlint // it is never wrapped
			t.Fatalf("with byte %d changed: %v", i, err)
		}
	}
}

func TestCoarseningKeepsTheCountAndFreesNothingEarly(t *testing.T) {
	it := item{counters: []counter{{algorithm: Sliding, log: []hit{{1, 1}, {2, 2}, {3, 3}, {4, 4}, {5, 5}}}}}
	it.coarsen()
	if diff := cmp.Diff([]hit{{2, 3}, {4, 7}, {5, 5}}, it.counters[0].log, cmp.AllowUnexported(hit{})); diff != "" {
		t.Error(diff)
	}
}

// framed gives a payload a true checksum, so that the fuzzer gets past it.
func framed(payload []byte) []byte { return endFrame(append(beginFrame(nil), payload...)) }

func FuzzItem(f *testing.F) {
	first, log, _ := cutFrame(fixture(f, "item"))
	entry, _, _ := cutFrame(log)
	f.Add(first.rest, entry.rest)
	f.Fuzz(func(t *testing.T, first, entry []byte) {
		var read, it, again item
		_, _ = read.decode(first) // as a whole value, it must only not panic
		value := framed(first)
		if len(entry) > 0 {
			value = append(value, framed(entry)...)
		}
		if _, err := read.decode(value); err != nil {
			return
		}
		it.copyFrom(&read, read.written)
		it.spilledUntil = max(it.spilledUntil, it.written)
		if _, err := again.decode(it.encode(nil)); err != nil {
			return // a replay took a number past what can be stored, and the item counts as damaged
		}
		unused := cmpopts.IgnoreFields(counter{}, "refilledAt") // only a bucket's is stored
		if diff := cmp.Diff(it, again, cmp.AllowUnexported(item{}, counter{}, hit{}), cmpopts.EquateEmpty(), unused); diff != "" {
			t.Fatalf("an item changed by being written and read:\n%s", diff)
		}
		it.receipts.recent(it.written).deliver(0, []*step{{claim: claim{demands: make([]demand, 2)}}})
	})
}

func FuzzMarks(f *testing.F) {
	payload, _, _ := cutFrame(fixture(f, "marks"))
	f.Add(payload.rest)
	f.Fuzz(func(t *testing.T, payload []byte) {
		marks, err := decodeMarks(framed(payload))
		if err != nil {
			return
		}
		again, err := decodeMarks(marks.encode())
		if err != nil || !cmp.Equal(marks.all, again.all, cmp.AllowUnexported(mark{})) {
			t.Fatalf("%+v became %+v, %v", marks, again, err)
		}
	})
}
