package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/test/faults"
)

func TestTheCheckAllowsOnlyWhatTheFaultInForceAllows(t *testing.T) {
	const limit, key = 10, keyPath + "0"
	opens := time.Unix(1_800_000_000, 0)
	inWindow := func(p guarantee) []faultPeriod { return []faultPeriod{{"trouble", p, opens, opens.Add(time.Second)}} }
	before := []faultPeriod{{"trouble", guarantee{extra: 2, failures: true}, opens.Add(-time.Minute), opens}}
	failover := fault{Outage: faults.Outage{Name: "failover"}, movesItems: true}
	type replies struct {
		path      string
		status, n int
	}
	for name, c := range map[string]struct {
		periods []faultPeriod
		replies []replies
		want    string
	}{
		"exact":                    {nil, []replies{{key, 200, 10}, {key, 429, 5}, {madeUpPath, 401, 1}, {guestPath, 200, 1}}, "<nil>"},
		"one too many":             {nil, []replies{{key, 200, 11}}, "past their bound"},
		"one too few":              {nil, []replies{{key, 200, 9}, {key, 429, 1}}, "ended short"},
		"at the bound":             {inWindow(guarantee{extra: 0.5}), []replies{{key, 200, 15}}, "<nil>"},
		"past the bound":           {inWindow(guarantee{extra: 0.5}), []replies{{key, 200, 16}}, "past their bound"},
		"short by a share's error": {inWindow(withNoNode), []replies{{key, 200, 8}, {key, 429, 1}}, "<nil>"},
		"short by more":            {inWindow(withNoNode), []replies{{key, 200, 7}, {key, 429, 1}}, "ended short"},
		"over, in a changeover":    {failover.periods(opens, opens.Add(time.Minute)), []replies{{key, 200, 20}}, "<nil>"},
		"over, on the next node":   {failover.periods(opens.Add(-changeover), opens.Add(window)), []replies{{key, 200, 11}}, "past their bound, with failover"},
		"over, after the fault":    {before, []replies{{key, 200, 11}}, "past their bound"},
		"a failure in an outage":   {inWindow(guarantee{extra: 2}), []replies{{key, 200, 1}, {key, 503, 1}}, "1 requests failed"},
		"a charge lost in a crash": {inWindow(guarantee{failures: true}), []replies{{key, 200, 9}, {key, 503, 1}, {key, 429, 1}}, "<nil>"},
		"a made-up key":            {inWindow(guarantee{extra: 2, failures: true}), []replies{{key, 200, 1}, {madeUpPath, 200, 1}}, "made-up"},
		"no traffic":               {nil, nil, "no request"},
	} {
		totals := newReplyTotals(limit)
		for _, r := range c.replies {
			for range r.n {
				totals.add(exchange{path: r.path, status: r.status, closes: opens.Add(window).Unix(), sent: opens, took: time.Millisecond})
			}
		}
		if got := fmt.Sprint(totals.check(c.periods).err()); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheCheckReportsAnOutageThatNobodyCaused(t *testing.T) {
	at := time.Unix(1_800_000_000, 0)
	totals := newReplyTotals(1)
	totals.add(exchange{path: keyPath + "0", status: 200, closes: at.Unix(), sent: at})
	totals.localPeriods = []localPeriod{{at, at.Add(time.Second), 7}}
	if err := totals.check([]faultPeriod{{"outage", guarantee{alone: true}, at, at.Add(time.Second)}}).err(); err != nil {
		t.Errorf("in an outage: %v", err)
	}
	if got := fmt.Sprint(totals.check(nil).err()); !strings.Contains(got, "7 requests found memcached down") {
		t.Errorf("with no fault: %s", got)
	}
}
