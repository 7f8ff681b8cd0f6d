package state

import (
	"math/rand/v2"
	"testing"
)

const (
	hour  = 3_600_000
	epoch = 1_800_000_000_000
)

var algorithms = []Algorithm{FirstRequest, Calendar, Sliding, Bucket}

// opOn is an op on the one counter that these tests use, whose limit is 1,000 in 1,000 hours.
func opOn(algorithm Algorithm, action Action, cost int64, writer uint64) *ItemOp {
	limit := Limit{Algorithm: algorithm, Window: 1000 * hour, Size: 1000, Rate: 1000, CalendarEnd: epoch + 1000*hour}
	return &ItemOp{Action: action, Writer: writer, Counters: []CounterOp{{Limit: limit, ID: 7, Cost: cost}}}
}

func usedIn(it *Item, algorithm Algorithm, now int64) int64 {
	peek := opOn(algorithm, Peek, 0, 0)
	it.Check(peek, now)
	return peek.Counters[0].Result.Used
}

// stored is the item after a trip through its encoding.
func stored(t *testing.T, it *Item) *Item {
	t.Helper()
	read := new(Item)
	if _, err := read.Decode(it.Encode(nil)); err != nil {
		t.Fatal(err)
	}
	return read
}

// Copy 0 records nothing, like a node that knows of no fault. The others each have a part.
func TestCopiesMergedInAnyOrderHoldEveryChargeOnce(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		algorithm, copies := algorithms[seed%4], []*Item{{}, {}, {}, {}}
		var total int64
		now := int64(epoch)
		for range 60 {
			now += random.Int64N(50)
			i, j := random.IntN(len(copies)), random.IntN(len(copies))
			if random.IntN(3) == 0 {
				copies[i].Merge(stored(t, copies[j]), now)
			} else {
				cost := 1 + random.Int64N(3)
				copies[i].Apply(opOn(algorithm, Charge, cost, uint64(i)), now)
				total += cost
			}
			if got := usedIn(copies[i], algorithm, now); got > total {
				t.Fatalf("seed %d: a copy holds %d of %d", seed, got, total)
			}
		}
		all := new(Item)
		for _, i := range random.Perm(len(copies)) {
			all.Merge(copies[i], now)
		}
		for _, it := range copies {
			if all.Merge(it, now) {
				t.Errorf("seed %d: merging a copy again changed something", seed)
			}
		}
		if got := usedIn(stored(t, all), algorithm, now); got != total {
			t.Errorf("seed %d, %s: the merged copies hold %d of %d", seed, algorithm, got, total)
		}
	}
}

func TestALedgerStaysBoundedAndWhatItDropsIsNeverCountedAgain(t *testing.T) {
	all, copies := new(Item), make([]*Item, 2*maxParts)
	for i := range copies {
		copies[i] = new(Item)
		copies[i].Apply(opOn(Calendar, Charge, 1, uint64(1+i)), epoch)
		all.Merge(copies[i], epoch)
	}
	all = stored(t, all)
	for _, it := range copies {
		all.Merge(it, epoch)
	}
	if used, parts := usedIn(all, Calendar, epoch), len(all.counters[0].ledger.parts); used != 2*maxParts || parts != maxParts {
		t.Errorf("%d are used, in %d parts", used, parts)
	}
}

func TestAMergeFreesEachSlidingChargeAtItsOwnTime(t *testing.T) {
	ours, theirs := new(Item), new(Item)
	ours.Apply(opOn(Sliding, Charge, 5, 1), epoch)
	theirs.Apply(opOn(Sliding, Charge, 2, 2), epoch+hour)
	ours.Apply(opOn(Sliding, Charge, 1, 1), epoch+2*hour)
	ours.Merge(theirs, epoch+2*hour)
	for hours, want := range map[int64]int64{999: 8, 1000: 3, 1001: 1, 1002: 0} {
		if got := usedIn(ours, Sliding, epoch+hours*hour); got != want {
			t.Errorf("after %d hours %d are used, want %d", hours, got, want)
		}
	}
}

func TestAWindowOpenedLateInAnotherCopyDoesNotProlongTheTrueOne(t *testing.T) {
	spent, fresh := new(Item), new(Item)
	spent.Apply(opOn(FirstRequest, Charge, 900, 0), epoch)
	fresh.Apply(opOn(FirstRequest, Charge, 3, 1), epoch+999*hour)
	fresh.Merge(spent, epoch+999*hour)
	if before, after := usedIn(fresh, FirstRequest, epoch+999*hour), usedIn(fresh, FirstRequest, epoch+1000*hour); before != 903 || after != 0 {
		t.Errorf("%d are used before the first window's end, and %d after", before, after)
	}
}

func TestARefundFreesOnlyAChargeOfItsOwnGenerationAndOutlastsAMerge(t *testing.T) {
	for _, algorithm := range algorithms {
		it, op := &Item{Generation: 1}, opOn(algorithm, Charge, 5, 9)
		it.Apply(op, epoch)
		older, merged := stored(t, it), stored(t, it)
		merged.Generation = 2
		op.Action, op.Counters[0].Cost = Refund, 2
		it.Apply(op, epoch+1)
		merged.Apply(op, epoch+1)
		it.Merge(older, epoch+1)
		if ours, theirs := usedIn(it, algorithm, epoch+1), usedIn(merged, algorithm, epoch+1); ours != 3 || theirs != 5 {
			t.Errorf("%s: %d are used in the charge's generation and %d in another, want 3 and 5", algorithm, ours, theirs)
		}
	}
}

func TestAnOverdraftIsChargedThroughTheLogAndRefusesLaterRequests(t *testing.T) {
	for _, algorithm := range algorithms {
		entry := &Entry{Tag: 1, Generation: 1, At: epoch, Ops: []*ItemOp{opOn(algorithm, Overdraw, 1500, 0), opOn(algorithm, Charge, 1, 0)}}
		it := new(Item)
		if _, err := it.Decode(append((&Item{Generation: 1}).Encode(nil), entry.Encode(nil)...)); err != nil || it.ReadResults(entry) != Applied {
			t.Fatal(err)
		}
		if over, next := entry.Ops[0], entry.Ops[1]; over.Outcome != Fits || next.Outcome != Refused || next.Counters[0].Result.Used != 1500 {
			t.Errorf("%s: got %+v and then %+v", algorithm, over, next)
		}
	}
}

// A lease is a sliding charge that is refunded when its request ends, or else expires.
func TestLeasesEndInAnyOrder(t *testing.T) {
	it := new(Item)
	var leases []*ItemOp
	for i := range int64(3) {
		leases = append(leases, opOn(Sliding, Charge, 1, 0))
		it.Apply(leases[i], epoch+i*hour)
	}
	for _, i := range []int{2, 0} {
		leases[i].Action = Refund
		it.Apply(leases[i], epoch+3*hour)
	}
	if held, later := usedIn(it, Sliding, epoch+1000*hour), usedIn(it, Sliding, epoch+1001*hour); held != 1 || later != 0 {
		t.Errorf("%d are held until the middle one expires, and %d after", held, later)
	}
}
