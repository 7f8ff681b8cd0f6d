package main

import (
	"fmt"

	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// wholeSoakLimit names a limit whose window outlasts the soak, and so meets every fault.
const wholeSoakLimit = "year"

// books compare what the accounts were charged over a whole soak with what clients were told.
type books struct {
	charged, admitted int
	failed            int // requests that got no verdict, and may have been charged
	// mayMiss is how many admissions may be missing: those being written as each fault began.
	mayMiss int
}

// books leaves charged to the caller.
func (l *replyTotals) books(periods []faultPeriod, rate int) (b books) {
	for _, q := range l.quotas {
		b.admitted += q.Admitted
	}
	for _, t := range l.ticks {
		b.failed += t.errors
	}
	for _, p := range periods {
		if p.extra > 0 {
			b.mayMiss += max(rate/20, replicas*keyCount/keysInAccount) // 50 ms of requests, or a write to each item
		}
	}
	return b
}

// readCharged sums the accounts' use of wholeSoakLimit.
func readCharged(r *stack.Replica) (charged int, err error) {
	for n := 0; n < keyCount; n += keysInAccount {
		used, err := usedBy(r, keyOf(n).Account, wholeSoakLimit)
		if err != nil {
			return 0, err
		}
		charged += used
	}
	return charged, nil
}

// usedBy is what an account has used of a limit. Unlike Remaining, it shows an excess.
func usedBy(r *stack.Replica, account, limit string) (int, error) {
	usage, err := r.Usage("account=" + account)
	if err != nil {
		return 0, err
	}
	for _, quota := range usage.Limits {
		if quota.Name == limit {
			return int(quota.Used), nil
		}
	}
	return 0, fmt.Errorf("%s has no limit %q", account, limit)
}

func (b books) print() {
	fmt.Printf("\nKeys were admitted %d times, and a window that outlasts the soak holds %d (from %d to %d would do).\n",
		b.admitted, b.charged, b.admitted-b.mayMiss, b.admitted+b.failed)
}

func (b books) err() error {
	if b.charged < b.admitted-b.mayMiss || b.charged > b.admitted+b.failed {
		return fmt.Errorf("%d were admitted and %d charged", b.admitted, b.charged)
	}
	return nil
}
