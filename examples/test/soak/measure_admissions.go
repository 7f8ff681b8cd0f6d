package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/test/faults"
)

// admissionLimit is that of each account in measureAdmissions.
const admissionLimit = 300

// A habit is how an account uses the replicas.
type habit struct {
	name     string
	replicas int // how many it sends its requests to
	before   int // how many requests it makes before the fault
	// The least and the most that it may be admitted if no node is left.
	leastAlone, mostAlone int
}

var habits = []habit{
	{"spread", replicas, 60, admissionLimit * 3 / 4, admissionLimit * 3 / 2},
	{"on one replica", 1, 60, admissionLimit, admissionLimit},
	{"never seen", replicas, 0, admissionLimit * replicas, admissionLimit * replicas},
}

// measureAdmissions has accounts ask for far more than their limit during each fault.
func measureAdmissions(ctx context.Context) error {
	headings := "fault"
	for _, h := range habits {
		headings += "\t" + h.name
	}
	t := newTable(fmt.Sprintf("outage: what %d replicas admit under a limit of %d, and in brackets what the books hold afterwards", replicas, admissionLimit), headings)
	return errors.Join(countAdmissions(ctx, t, 1), countAdmissions(ctx, t, 2), t.Flush())
}

func countAdmissions(ctx context.Context, t table, nodes int) error {
	var links faults.Links
	defer links.Close()
	o := stack.Options{Config: limitsOf(admissionLimit), Keys: keysUpTo(outageKeys), Replicas: replicas, Nodes: nodes, Via: links.ViaShared}
	return onStack(o, func(servers *stack.Stack) error {
		for i, outage := range nodeOutages(servers, links) {
			if err := admissionsIn(ctx, t, servers, outage, i*len(habits)); err != nil {
				return fmt.Errorf("%s: %w", outage.Name, err)
			}
		}
		return nil
	})
}

// admissionsIn adds the row of one outage. It uses an account for each habit, from the first given.
func admissionsIn(ctx context.Context, t table, servers *stack.Stack, outage faults.Outage, firstAccount int) error {
	keyFor := func(habit int) stack.Key { return keyOf((firstAccount + habit) * keysInAccount) }
	admitted := make([]int, len(habits))
	offer := func(load driver.Load, count func(habit) int) error {
		for i, h := range habits {
			load.Addrs, load.Count, load.Duration, load.Timeout = nil, count(h), longTimeout, longTimeout
			if load.Count == 0 {
				continue
			}
			for _, r := range servers.Replicas[:h.replicas] {
				load.Addrs = append(load.Addrs, r.Addr)
			}
			load.Request = inTurn([][]byte{faults.Request("", keyFor(i).ID, "").Check()})
			result, err := driver.GRPC(ctx, driver.ExtAuthz, load)
			if err != nil {
				return err
			}
			admitted[i] += result.Statuses[http.StatusOK]
		}
		return nil
	}
	const rateBefore, rateDuring = 200, 2000
	if err := errors.Join(offer(driver.Load{Rate: rateBefore}, func(h habit) int { return h.before }), outage.Begin(), pause(ctx, changeover)); err != nil {
		return err
	}
	up, err := total(servers, "cupo_memcached_up")
	if err := errors.Join(err, offer(driver.Load{Rate: rateDuring}, func(habit) int { return (replicas + 1) * admissionLimit }), outage.End()); err != nil {
		return err
	}

	row, errs := outage.Name, make([]error, len(habits))
	for i, h := range habits {
		var used int
		used, errs[i] = awaitBooks(ctx, servers, admitted[i], func() (int, error) { return usedBy(servers.Replicas[1], keyFor(i).Account, "account") })
		row += fmt.Sprintf("\t%d (%d)", admitted[i], used)
		least, most := admissionLimit, admissionLimit
		if up == 0 {
			least, most = h.leastAlone, h.mostAlone
		}
		if admitted[i] < least || admitted[i] > most {
			errs[i] = fmt.Errorf("an account that is %s was admitted %d times", h.name, admitted[i])
		}
	}
	t.row("%s", row)
	return errors.Join(errs...)
}
