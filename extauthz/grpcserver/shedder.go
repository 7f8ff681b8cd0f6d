package grpcserver

import (
	"sync"
	"time"
)

// A shedder decides which calls to refuse unread, from how long each has waited
// for cupo's CPU and how long its caller is willing to wait.
//
// Nothing is shed until a call has waited for the whole of its caller's timeout,
// or a connection's backlog is full, so a burst is served if it can be. Either
// starts an overload, in which calls are shed once they have waited for a tenth
// of the timeout: the backlog stays short, and the rest are answered in time.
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
	// An overload is over when nothing has been shed for this long.
	calmAfter = time.Second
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
	if overloaded := backlogFull || now.Before(s.overloadUntil); !overloaded || waited < timeout/10 {
		s.credit = min(s.credit+1, maxCredit)
		return serve
	}
	s.overloadUntil = now.Add(calmAfter)
	if s.credit = max(s.credit-denialCost, -maxCredit); s.credit < 0 {
		return fail
	}
	return deny
}
