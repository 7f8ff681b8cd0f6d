package counters

import "testing"

func TestNextRoundTrip(t *testing.T) {
	const clock = 100 * second
	// Each row starts from an item that exists, was read just now, and has met no conflict.
	type change func(*situation)
	var (
		current     change = func(s *situation) { s.versionCurrent = true }
		uncontended change = func(s *situation) { s.uncontendedReads = uncontendedEnough }
		hasRead     change = func(s *situation) { s.hasRead, s.versionCurrent = true, true }
		missing     change = func(s *situation) { s.version = Version{} }
		conflict    change = func(s *situation) { s.contendedAt = clock - contendedFor + 1 }
		oldConflict change = func(s *situation) { s.contendedAt = clock - contendedFor }
		oldCopy     change = func(s *situation) { s.confirmedAt = clock - cacheTrustedFor }
		dirty       change = func(s *situation) { s.dirty = true }
		unchanged   change = func(s *situation) { s.unchanged = true }
		outlives    change = func(s *situation) { s.needsSwap = true }
		longLog     change = func(s *situation) { s.logSize = compactAt }
		lostOne     change = func(s *situation) { s.lostCompactions = 1 }
	)
	for _, row := range []struct {
		name  string
		given []change
		want  roundTrip
	}{
		{"a new entry guesses that there is no item", []change{missing, current, uncontended}, swapTrip},
		{"an uncontended item is swapped without a read", []change{current, uncontended}, swapTrip},
		{"an item that others write is read first", []change{current}, readTrip},
		{"a version that is known to be old is read again", []change{uncontended}, readTrip},
		{"a read is followed by a swap", []change{hasRead}, swapTrip},
		{"a refusal is checked with the store", []change{current, uncontended, unchanged}, readTrip},
		{"a refusal is checked with the store under contention too", []change{conflict, unchanged}, readTrip},
		{"a refusal after a read is final", []change{hasRead, unchanged}, noTrip},
		{"after a conflict, ops are appended without a read", []change{conflict}, appendTrip},
		{"after a conflict, appending is preferred to swapping", []change{conflict, hasRead}, appendTrip},
		{"a conflict is forgotten in time", []change{oldConflict, hasRead}, swapTrip},
		{"an old copy is read before an append", []change{conflict, oldCopy}, readTrip},
		{"a missing item has no log", []change{conflict, hasRead, missing}, swapTrip},
		{"a dirty copy is read first, to learn the item's generation", []change{conflict, dirty}, readTrip},
		{"and is then sent in the log", []change{conflict, hasRead, dirty}, appendTrip},
		{"an item that would expire too soon is swapped", []change{conflict, hasRead, outlives}, swapTrip},
		{"and is read first if its version is old", []change{conflict, outlives}, readTrip},
		{"a long log is compacted", []change{conflict, hasRead, longLog}, swapTrip},
		{"a replica that lost a compaction lets the log grow", []change{conflict, hasRead, longLog, lostOne}, appendTrip},
	} {
		s := situation{syncState: &syncState{version: Version{Session: 1, Token: 1}}, clock: clock, confirmedAt: clock}
		for _, apply := range row.given {
			apply(&s)
		}
		if got := nextRoundTrip(s); got != row.want {
			names := [...]string{noTrip: "none", readTrip: "read", swapTrip: "swap", appendTrip: "append"}
			t.Errorf("%s: got %s, want %s", row.name, names[got], names[row.want])
		}
		// attempt relies on this to skip the arithmetic before a read.
		early := s
		early.unchanged, early.needsSwap = false, false
		if nextRoundTrip(early) == readTrip && row.want != readTrip {
			t.Errorf("%s: it is a read until the ops are worked out", row.name)
		}
	}
}
