package counters

const (
	// After this many reads in a row find no other replica's write, commits skip their read.
	uncontendedEnough = 2
	// contendedFor is how long after a conflict commits go straight to the log.
	contendedFor = second
	// A replica compacts a log of this size instead of appending to it. The size doubles
	// with each compaction that it loses, so that replicas near the store do most of them.
	compactAt          = 1 << 10
	maxLostCompactions = 3
)

// A syncState is how a cached copy stands with the store.
type syncState struct {
	version     Version // as last read
	checksum    uint64  // of the value last read or written
	logSize     int     // in that value
	lastTag     uint64  // of the last log entry sent
	contendedAt int64   // the last time that a swap lost to another replica's write
	// versionCurrent: nothing is known to have changed the item since version was read, so
	// a swap may succeed. A new entry starts so, guessing that there is no item yet.
	versionCurrent bool
	// dirty: the cached copy holds charges that the store may lack. Only a swap saves them.
	dirty bool
	// appendUnconfirmed: an append got no reply, and may yet arrive. Its charges may be in
	// the cached copy too, so the next swap starts a generation that will ignore it.
	appendUnconfirmed bool
	uncontendedReads  uint8 // in a row, up to uncontendedEnough
	lostCompactions   uint8 // in a row, up to maxLostCompactions
}

// A situation is all that the choice of a commit's next round trip depends on.
type situation struct {
	*syncState
	clock, confirmedAt int64
	hasRead            bool // this commit has read the item, so the cached copy is newer than its ops
	unchanged          bool // the ops leave the cached copy as it is, and it is not dirty
	outlivesItem       bool // they may open a counter that lasts longer than the store keeps the item
}

type roundTrip uint8

const (
	noTrip roundTrip = iota // the ops are decided
	readTrip
	swapTrip
	appendTrip
)

// nextRoundTrip chooses what a commit does next. It changes nothing.
func nextRoundTrip(s situation) roundTrip {
	contended := s.clock-s.contendedAt < contendedFor && s.clock-s.confirmedAt < cacheTrustedFor
	mayAppend := contended && !s.dirty && s.version.exists() && s.logSize < compactAt<<s.lostCompactions
	swapLikelyWins := s.versionCurrent && (s.hasRead || s.uncontendedReads >= uncontendedEnough)
	switch {
	case !mayAppend && !swapLikelyWins:
		return readTrip
	case s.unchanged && !s.hasRead: // nothing to write, but the answer must not be stale
		return readTrip
	case s.unchanged:
		return noTrip
	case mayAppend && !s.outlivesItem: // an append does not prolong the item's life
		return appendTrip
	case s.versionCurrent:
		return swapTrip
	}
	return readTrip
}
