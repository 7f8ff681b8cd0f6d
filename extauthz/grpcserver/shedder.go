package grpcserver

import (
	"sync"
	"time"
)

// A shedder decides which calls to refuse unread, from how long each has waited
// for cupo's CPU and how long its caller is willing to wait.
//
// Nothing is shed until a call has waited for half of its caller's timeout, or a
// connection's backlog is full, so an ordinary burst is served. Either starts an
// overload, in which calls are shed once they have waited briefly: the backlog
// stays short, and the rest are answered in time.
type shedder struct {
	mu            sync.Mutex
	overloadUntil time.Time
	// credit is the calls served lately, less denialCost for each one shed.
	credit int
}

// An admission is what becomes of a call.
type admission uint8

const (
	serve admission = iota
	// deny sheds the call with a proper 503.
	deny
	// fail sheds it with a gRPC error, which Envoy treats like a timeout. A denial
	// costs about half as much as a decision, so at twice the capacity denials alone
	// would use all of the CPU. An error is far cheaper.
	fail
	// drop is for a call whose caller has given up already.
	drop
)

const (
	// A burst may take this long to serve without starting an overload, however short the timeout.
	burstWait = 200 * time.Millisecond
	// In an overload a call may wait this long. It is short because the caller's
	// HTTP/2 window updates wait in the same backlog, and replies wait for those.
	overloadWait = 20 * time.Millisecond
	// An overload is over when nothing has been shed for this long. It is shorter
	// than the pause between the bursts of a busy Envoy, which must not keep one going.
	calmAfter = 250 * time.Millisecond
	// Calls are shed with denials while no more than one in five is shed.
	denialCost = 4
	// maxCredit bounds the credit both ways, so that it follows a change of load quickly.
	maxCredit = 1000
)

func (s *shedder) admit(now time.Time, waited, timeout time.Duration, backlogFull bool) admission {
	s.mu.Lock()
	defer s.mu.Unlock()
	if waited >= timeout {
		s.overloadUntil = now.Add(calmAfter)
		return drop
	}
	overloaded := now.Before(s.overloadUntil) || backlogFull || waited >= max(timeout/2, burstWait)
	if !overloaded || waited < overloadWait {
		s.credit = min(s.credit+1, maxCredit)
		return serve
	}
	s.overloadUntil = now.Add(calmAfter)
	if s.credit = max(s.credit-denialCost, -maxCredit); s.credit < 0 {
		return fail
	}
	return deny
}
