package metrics

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
)

// wantSeries compares the lines of one metric, without its comments.
func wantSeries(t *testing.T, r *Recorder, name string, want ...string) {
	t.Helper()
	text, err := testutil.CollectAndFormat(r.Registry(), expfmt.TypeTextPlain, name)
	testkit.Must(t, err)
	var got []string
	for line := range strings.Lines(string(text)) {
		if series, ok := strings.CutPrefix(strings.TrimSpace(line), name); ok {
			got = append(got, series)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func repeat(r *Recorder, times int, d extauthz.Summary) {
	for range times {
		r.Record(d, 0)
	}
}

func TestDecisionsAreCountedByPolicyLimitAndOutcome(t *testing.T) {
	r := New()
	repeat(r, 3, extauthz.Summary{Outcome: extauthz.Allowed, Policy: "api", Key: "a"})
	repeat(r, 1, extauthz.Summary{Outcome: extauthz.Allowed, Policy: "api", Key: "b", Shadow: true})
	repeat(r, 2, extauthz.Summary{Policy: "api", Limit: "writes", Outcome: extauthz.Limited, Key: "a"})
	repeat(r, 5, extauthz.Summary{Policy: "api", Limit: "writes", Outcome: extauthz.Limited, Shadow: true})
	repeat(r, 1, extauthz.Summary{Outcome: extauthz.NoPolicy})
	wantSeries(t, r, "cupo_decisions_total",
		`{limit="",outcome="allowed",policy="api",shadow="false"} 4`,
		`{limit="",outcome="error",policy="",shadow="false"} 1`,
		`{limit="writes",outcome="limited",policy="api",shadow="false"} 2`,
		`{limit="writes",outcome="limited",policy="api",shadow="true"} 5`)
	wantSeries(t, r, "cupo_errors_total", `{cause="contended"} 0`, `{cause="expired"} 0`, `{cause="internal"} 0`,
		`{cause="lookup"} 0`, `{cause="no_policy"} 1`, `{cause="overloaded"} 0`, `{cause="store"} 0`)
}

func TestSeriesStopGrowingAndLoseNoCount(t *testing.T) {
	r := New()
	const names = maxLabelSets + 500
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for i := range names {
				r.Record(extauthz.Summary{Outcome: extauthz.Allowed, Policy: strconv.Itoa(i)}, 0)
			}
		})
	}
	group.Wait()
	if got := testutil.CollectAndCount(r.decisions, "cupo_decisions_total"); got != maxLabelSets {
		t.Errorf("%d series, want %d", got, maxLabelSets)
	}
	if got := r.decisions.total().Allowed; got != 4*names {
		t.Errorf("%d counted, want %d", got, 4*names)
	}
}

func TestARejectedFileShowsUntilAGoodOneLoads(t *testing.T) {
	r := New()
	r.Reloaded(ConfigFile, nil)
	r.Reloaded(KeysFile, nil)
	r.Reloaded(KeysFile, errors.New("keys.yaml:3: no id"))
	wantSeries(t, r, "cupo_file_rejected", `{file="config"} 0`, `{file="keys"} 1`)
	if got := r.Files()[1].Rejected; got != "keys.yaml:3: no id" {
		t.Errorf("the reason is %q", got)
	}
	r.Reloaded(KeysFile, nil)
	wantSeries(t, r, "cupo_file_rejected", `{file="config"} 0`, `{file="keys"} 0`)
	wantSeries(t, r, "cupo_reloads_total",
		`{file="config",result="ok"} 1`, `{file="config",result="rejected"} 0`,
		`{file="keys",result="ok"} 2`, `{file="keys",result="rejected"} 1`)
}

func TestHistoryPutsEachRequestInItsStepAndForgetsOldOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := New()
		repeat(r, 3, extauthz.Summary{Outcome: extauthz.Allowed})
		repeat(r, 2, extauthz.Summary{Outcome: extauthz.Limited})
		time.Sleep(3 * HistoryStep)
		for _, outcome := range []extauthz.Outcome{extauthz.Unauthorized, extauthz.Forbidden, extauthz.Invalid, extauthz.Overloaded} {
			r.Record(extauthz.Summary{Outcome: outcome}, 0)
		}
		r.Record(extauthz.Summary{Outcome: extauthz.Limited, Shadow: true}, 0)
		time.Sleep(HistoryStep)
		r.Record(extauthz.Summary{Outcome: extauthz.Allowed}, 0) // its step is still open

		want := append(make([]Traffic, historySteps-4),
			Traffic{Allowed: 3, Limited: 2}, Traffic{}, Traffic{}, Traffic{Denied: 3, Errors: 1, Shadowed: 1})
		if diff := cmp.Diff(want, r.History()); diff != "" {
			t.Error(diff)
		}
		time.Sleep(time.Hour)
		if diff := cmp.Diff(make([]Traffic, historySteps), r.History()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestTopCoversTheLastMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := New()
		repeat(r, 1000, extauthz.Summary{Outcome: extauthz.Allowed, Key: "earlier"})
		time.Sleep(45 * time.Second)
		repeat(r, 5, extauthz.Summary{Outcome: extauthz.Allowed, Key: "cron", Account: "acme"})
		repeat(r, 9, extauthz.Summary{Outcome: extauthz.Unauthorized})
		if got, span := r.Top(1); len(got) != 1 || got[0].Key != "earlier" || span != 45*time.Second {
			t.Errorf("after 45 s: %v over %v", got, span)
		}
		time.Sleep(27 * time.Second)
		repeat(r, 4, extauthz.Summary{Key: "cron", Account: "acme", Outcome: extauthz.Limited})
		repeat(r, 2, extauthz.Summary{Key: "trial", Outcome: extauthz.Limited, Shadow: true})

		got, span := r.Top(10)
		want := []Caller{{Key: "cron", Account: "acme", Requests: 9, Refused: 4}, {Key: "trial", Requests: 2, Shadowed: 2}}
		if diff := cmp.Diff(want, got); diff != "" || span != 62*time.Second {
			t.Errorf("over %v: %s", span, diff)
		}
	})
}

func manyKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = "key-" + strconv.Itoa(i)
	}
	return keys
}

func TestTopFindsARunawayAmongAMillionKeys(t *testing.T) {
	keys := manyKeys(1_000_000)
	synctest.Test(t, func(t *testing.T) {
		r := New()
		for i, key := range keys {
			r.Record(extauthz.Summary{Outcome: extauthz.Allowed, Key: key}, 0)
			// One request in a thousand, and only once every place is taken.
			if i >= len(keys)/2 && i%1000 == 0 {
				r.Record(extauthz.Summary{Key: "runaway", Outcome: extauthz.Limited}, 0)
			}
		}
		got, _ := r.Top(len(keys))
		if first := got[0]; first.Key != "runaway" || first.Requests < 450 || first.Requests > 500 {
			t.Errorf("first is %+v, want runaway with nearly all of its 500 requests", first)
		}
		if got[1].Requests != 1 {
			t.Errorf("%+v sent only one request", got[1])
		}
		if len(got) > topBuckets*topWays {
			t.Errorf("%d keys are held", len(got))
		}
	})
}

func TestRecordAllocatesNothing(t *testing.T) {
	r, keys, i := New(), manyKeys(20_000), 0
	r.Record(extauthz.Summary{Outcome: extauthz.Allowed, Policy: "api"}, 0)
	if allocs := testing.AllocsPerRun(len(keys)-1, func() {
		r.Record(extauthz.Summary{Outcome: extauthz.Allowed, Policy: "api", Key: keys[i]}, 0)
		i++
	}); allocs != 0 {
		t.Errorf("%v allocations for each request", allocs)
	}
}

func BenchmarkRecord(b *testing.B) {
	for name, keys := range map[string][]string{"hot": manyKeys(1), "spread": manyKeys(100_000)} {
		b.Run(name, func(b *testing.B) {
			r := New()
			for i := 0; b.Loop(); i++ {
				r.Record(extauthz.Summary{Outcome: extauthz.Allowed, Policy: "tiered", Key: keys[i%len(keys)]}, 80*time.Microsecond)
			}
		})
	}
}
