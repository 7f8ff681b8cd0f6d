package main

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestTheAuditAllowsOnlyWhatTheFaultInForceAllows(t *testing.T) {
	const limit, key = 10, keyPath + "0"
	opens := time.Unix(1_800_000_000, 0)
	inWindow := func(p promise) []episode { return []episode{{"trouble", p, opens, opens.Add(time.Second)}} }
	before := []episode{{"trouble", promise{2, true}, opens.Add(-time.Minute), opens}}
	type replies struct {
		path      string
		status, n int
	}
	for name, c := range map[string]struct {
		episodes []episode
		replies  []replies
		want     string
	}{
		"exact":                    {nil, []replies{{key, 200, 10}, {key, 429, 5}, {madeUpPath, 401, 1}, {guestPath, 200, 1}}, "<nil>"},
		"one too many":             {nil, []replies{{key, 200, 11}}, "past their bound"},
		"one too few":              {nil, []replies{{key, 200, 9}, {key, 429, 1}}, "ended short"},
		"at the bound":             {inWindow(promise{extra: 2}), []replies{{key, 200, 30}}, "<nil>"},
		"past the bound":           {inWindow(promise{extra: 2}), []replies{{key, 200, 31}}, "past their bound"},
		"over, after the fault":    {before, []replies{{key, 200, 11}}, "past their bound"},
		"a failure in an outage":   {inWindow(promise{extra: 2}), []replies{{key, 200, 1}, {key, 503, 1}}, "1 requests failed"},
		"a charge lost in a crash": {inWindow(promise{failures: true}), []replies{{key, 200, 9}, {key, 503, 1}, {key, 429, 1}}, "<nil>"},
		"a stranger":               {inWindow(promise{2, true}), []replies{{key, 200, 1}, {madeUpPath, 200, 1}}, "made-up"},
		"no traffic":               {nil, nil, "no request"},
	} {
		book := newLedger(limit)
		for _, r := range c.replies {
			for range r.n {
				book.add(exchange{path: r.path, status: r.status, closes: opens.Add(window).Unix(), sent: opens, took: time.Millisecond})
			}
		}
		if got := fmt.Sprint(book.audit(c.episodes).err()); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheAuditReportsAnOutageThatNobodyCaused(t *testing.T) {
	at := time.Unix(1_800_000_000, 0)
	book := newLedger(1)
	book.add(exchange{path: keyPath + "0", status: 200, closes: at.Unix(), sent: at})
	book.spells = []spell{{at, at.Add(time.Second), 7}}
	if err := book.audit([]episode{{"outage", promise{extra: 2}, at, at.Add(time.Second)}}).err(); err != nil {
		t.Errorf("in an outage: %v", err)
	}
	if got := fmt.Sprint(book.audit(nil).err()); !strings.Contains(got, "7 requests found memcached down") {
		t.Errorf("with no fault: %s", got)
	}
}
