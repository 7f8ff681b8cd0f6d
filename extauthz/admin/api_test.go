package admin

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/metrics"
)

func (r *replica) wantUsage(target Target, want Usage) {
	r.t.Helper()
	got, err := r.Usage(r.t.Context(), target)
	testkit.Must(r.t, err)
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Quota{}, "Reset"), cmpopts.EquateEmpty()); diff != "" {
		r.t.Errorf("usage of %+v (-want +got):\n%s", target, diff)
	}
}

func quota(name string, limit, used int64) Quota {
	return Quota{Policy: "api", Name: name, Limit: limit, Used: used, Remaining: limit - used}
}

// refusal returns the error of a call, for wantRefusal.
func refusal[Reply any](_ Reply, err error) error { return err }

func wantRefusal(t *testing.T, err error, status int, text string) {
	t.Helper()
	if got, ok := errors.AsType[*Error](err); !ok || got.Status != status || !strings.Contains(got.Message, text) {
		t.Errorf("got %#v, want %d with %q", err, status, text)
	}
}

func TestUsageGivesTheNumbersInForceInEachPolicyThatAKeyMayUse(t *testing.T) {
	r := newReplica(t, nil).serve()
	r.spend("cron", 3)
	r.spend("web", 2)
	r.wantUsage(Target{Key: "cron"}, Usage{Key: "cron", Account: "acme", Limits: []Quota{
		quota("key", 15, 3), quota("account", 20, 5), {Policy: "bulk", Name: "rate", Limit: 5, Remaining: 5, Shadow: true},
	}})
	r.wantUsage(Target{Key: "a&b=c/d"}, Usage{Key: "a&b=c/d", Limits: []Quota{quota("key", 10, 0), {Policy: "bulk", Name: "rate", Shadow: true}}})
	r.wantUsage(Target{Account: "acme"}, Usage{Account: "acme", Limits: []Quota{quota("account", 20, 5)}})

	const want = `{"key":"web","account":"acme","blocked":false,"limits":[` +
		`{"policy":"api","name":"key","limit":15,"used":2,"remaining":13,"reset":3600},` +
		`{"policy":"api","name":"account","limit":20,"used":5,"remaining":15,"reset":3600}]}` + "\n"
	if _, got := get(t, "http://"+r.Addr.String()+"/api/usage?key=web"); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestAMistypedIDIsRefusedAndChangesNothing(t *testing.T) {
	r, ctx := newReplica(t, nil).serve(), t.Context()
	for _, err := range []error{
		refusal(r.Usage(ctx, Target{Key: "crom"})),
		refusal(r.Usage(ctx, Target{Account: "crom"})),
		refusal(r.Reset(ctx, Target{Key: "crom"})),
		refusal(r.Reset(ctx, Target{Account: "crom"})),
		refusal(r.Block(ctx, "crom", "")),
		refusal(r.Unblock(ctx, "crom")),
	} {
		wantRefusal(t, err, http.StatusNotFound, `"crom"`)
	}
	wantRefusal(t, refusal(r.Usage(ctx, Target{Key: "cron", Account: "other"})), http.StatusBadRequest, "not of the account")
	wantRefusal(t, refusal(r.Reset(ctx, Target{Key: "cron", Account: "acme"})), http.StatusBadRequest, "not both")
	wantRefusal(t, refusal(r.Reset(ctx, Target{})), http.StatusBadRequest, "name a target")
	if controls := r.Limiter.Controls(); controls.Blocked(keys.Subject("crom"), time.Now()) || controls.LastReset(keys.Subject("crom")) != 0 || r.logged.Len() > 0 {
		t.Errorf("something changed; the log says %q", r.logged.String())
	}
}

func TestASecretGivenForAnIDIsNeitherRepeatedNorLogged(t *testing.T) {
	r := newReplica(t, new(backend)).serve()
	for _, id := range []string{"cron", "remote", "ended"} {
		_, err := r.Block(t.Context(), "s-"+id, "")
		wantRefusal(t, err, http.StatusBadRequest, `id is "`+id+`"`)
		if strings.Contains(err.Error()+r.logged.String(), "s-"+id) {
			t.Errorf("the secret is in %q or %q", err, r.logged.String())
		}
	}
}

func TestABlockLastsAsLongAsAsked(t *testing.T) {
	r := newReplica(t, nil).serve()
	for text, span := range map[string]time.Duration{"24h": 24 * time.Hour, "7d": 7 * 24 * time.Hour, "1h30m": 90 * time.Minute} {
		change, err := r.Block(t.Context(), "cron", text)
		testkit.Must(t, err)
		if !change.BlockedUntil.Equal(r.Limiter.Now().Add(span).Truncate(time.Millisecond)) {
			t.Errorf("a block for %s ends at %v", text, change.BlockedUntil)
		}
	}
	for _, text := range []string{"0", "0s", "-1h", "24", "soon"} {
		wantRefusal(t, refusal(r.Block(t.Context(), "web", text)), http.StatusBadRequest, "not a span")
	}
	for _, query := range []string{"fro", "for"} {
		misspelt := map[string][]string{"key": {"web"}, query: {""}}
		wantRefusal(t, refusal(call[Change](t.Context(), r.Client, http.MethodPost, "block", misspelt)), http.StatusBadRequest, query)
	}

	_, err := r.Block(t.Context(), "cron", "")
	testkit.Must(t, err)
	if !r.Limiter.Controls().Blocked(keys.Subject("cron"), time.Now().AddDate(50, 0, 0)) {
		t.Error("a block with no span ends")
	}
	if got := strings.Count(r.logged.String(), "action=block key=cron"); got != 4 {
		t.Errorf("%d of 4 blocks are logged", got)
	}
}

func TestABlockCanBeLiftedAfterItsKeyLeftTheFile(t *testing.T) {
	r := newReplica(t, nil).serve()
	_, err := r.Block(t.Context(), "cron", "")
	testkit.Must(t, err)
	r.directory.Set = new(keys.Set)
	if change, err := r.Unblock(t.Context(), "cron"); err != nil || !change.WasBlocked || r.Limiter.Controls().Blocked(keys.Subject("cron"), time.Now()) {
		t.Errorf("got %+v, %v", change, err)
	}
}

func TestUnblockWaitsForAnotherReplicasBlockOnlyIfThereIsAStore(t *testing.T) {
	for _, nodes := range [][]Node{{}, {{Name: "m1:11211", Up: true}}} {
		synctest.Test(t, func(t *testing.T) {
			r := newReplica(t, nil)
			r.Nodes = func() []Node { return nodes }
			arrival := time.AfterFunc(controlsDelay/2, func() {
				if err := r.Limiter.Block(t.Context(), keys.Subject("cron"), time.Time{}); err != nil {
					t.Error(err)
				}
			})
			defer arrival.Stop()
			change, err := (&server{r.Options}).unblock(httptest.NewRequest(http.MethodPost, "/api/unblock?key=cron", nil))
			if err != nil || change.WasBlocked != (len(nodes) > 0) {
				t.Errorf("with %d nodes: %+v, %v", len(nodes), change, err)
			}
		})
	}
}

func TestLookedUpKeysThatAreNotCachedGetNoMadeUpFigures(t *testing.T) {
	lookup, ctx := new(backend), t.Context()
	r := newReplica(t, lookup).serve()
	r.spend("remote", 3)
	r.spend("tuned", 2)
	if usage, err := r.Usage(ctx, Target{Key: "remote"}); err != nil || usage.Limits[0].Limit != 15 || usage.Warning != "" {
		t.Errorf("while cached: %+v, %v", usage, err)
	}
	if change, err := r.Unblock(ctx, "remote"); err != nil || !change.Confirmed {
		t.Errorf("while cached: %+v, %v", change, err)
	}

	lookup.cached = nil
	r.wantUsage(Target{Key: "remote", Account: "far"},
		Usage{Key: "remote", Account: "far", Warning: warnAssumed, Limits: []Quota{quota("key", 10, 3), quota("account", 20, 5)}})
	r.wantUsage(Target{Key: "tuned", Account: "far"},
		Usage{Key: "tuned", Account: "far", Warning: warnAssumed, Limits: []Quota{quota("key", 7, 2), quota("account", 20, 5)}})
	r.wantUsage(Target{Account: "far"}, Usage{Account: "far", Warning: warnAssumed, Limits: []Quota{quota("account", 20, 5)}})
	for _, target := range []Target{{Key: "remote"}, {Key: "tuned"}, {Key: "remot", Account: "far"}, {Account: "fra"}} {
		wantRefusal(t, refusal(r.Usage(ctx, target)), http.StatusNotFound, "finds no count")
	}

	wantRefusal(t, refusal(r.Unblock(ctx, "remot")), http.StatusNotFound, "is blocked")
	if change, err := r.Block(ctx, "remote", ""); err != nil || change.Confirmed {
		t.Errorf("got %+v, %v", change, err)
	}
	r.wantUsage(Target{Key: "remote"}, Usage{Key: "remote", Blocked: true, Warning: warnAssumed})
}

func TestTopGivesEachKeyItsFullestQuota(t *testing.T) {
	r := newReplica(t, nil).serve()
	r.spend("cron", 18)
	r.spend("web", 1)
	r.Metrics.Record(extauthz.Summary{Outcome: extauthz.Allowed, Key: "x-removed-since"}, 0)
	_, err := r.Block(t.Context(), "cron", "")
	testkit.Must(t, err)

	top, err := r.Top(t.Context(), 5)
	testkit.Must(t, err)
	want := []TopKey{
		{Caller: metrics.Caller{Key: "cron", Account: "acme", Requests: 18, Refused: 3}, Blocked: true, Quota: new(quota("key", 15, 15))},
		{Caller: metrics.Caller{Key: "web", Account: "acme", Requests: 1}, Quota: new(quota("account", 20, 16))},
		{Caller: metrics.Caller{Key: "x-removed-since", Requests: 1}},
	}
	if diff := cmp.Diff(want, top.Keys, cmpopts.IgnoreFields(Quota{}, "Reset")); diff != "" {
		t.Error(diff)
	}
	for _, n := range []int{-1, 0, maxTop + 1} {
		wantRefusal(t, refusal(r.Top(t.Context(), n)), http.StatusBadRequest, "from 1 to")
	}
}
