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
	lastTag     uint64  // of the last log entry sent
	writer      uint64  // this replica's part in the counters' ledgers, once it has needed one
	contendedAt int64   // the last time that a swap lost to another replica's write
	logSize     int32   // in the value last read
	node        uint16  // the index of the node that gave version
	// versionCurrent: nothing is known to have changed the item since version was read, so
	// a swap may succeed. A new entry starts so, guessing that there is no item yet.
	versionCurrent bool
	// dirty: the cached copy holds charges that the node may lack. It then has a generation
	// of its own, which the item takes when they are saved.
	dirty bool
	// rewound: the item was written in the future, and the cached copy has been moved back.
	rewound bool
	// alone: the last op was decided with no node left.
	alone bool
	// rejoining: it was alone, and has not been read since the Limiter's rejoinedBy.
	rejoining bool
	// gathered: the other nodes' copies have been merged in since the item came to this node.
	gathered         bool
	uncontendedReads uint8 // in a row, up to uncontendedEnough
	lostCompactions  uint8 // in a row, up to maxLostCompactions
}

// A situation is all that the choice of a commit's next round trip depends on.
type situation struct {
	*syncState
	clock, confirmedAt int64
	hasRead            bool // this commit has read the item, so the cached copy is newer than its ops
	unchanged          bool // there is nothing to write
	// needsSwap: the commit may open a counter that lasts longer than the node keeps the
	// item, whose life no append prolongs; or its dirty copy is not to go in the log.
	needsSwap bool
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
	mayAppend := contended && (s.hasRead || !s.dirty) && s.version.exists() && s.logSize < compactAt<<s.lostCompactions
	swapLikelyWins := s.versionCurrent && (s.hasRead || s.uncontendedReads >= uncontendedEnough)
	switch {
	case !mayAppend && !swapLikelyWins:
		return readTrip
	case s.unchanged && !s.hasRead: // nothing to write, but the answer must not be stale
		return readTrip
	case s.unchanged:
		return noTrip
	case mayAppend && !s.needsSwap:
		return appendTrip
	case s.versionCurrent:
		return swapTrip
	}
	return readTrip
}
