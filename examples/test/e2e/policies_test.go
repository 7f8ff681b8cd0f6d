//go:build !short

package e2e

import (
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

const decisions = "cupo_decisions_total"

//go:embed testdata/features.yaml
var featuresConfig string

var (
	onPlan        = key("on-plan", "planned", "")
	onAccount     = key("on-account", "special", "")
	overridden    = key("overridden", "special", "limits: {plans.key: 8}")
	unlimitedKey  = key("boundless", "special", "limits: {plans.key: unlimited}")
	namesake      = key("special", "", "")
	onlyOnOpenKey = key("only-open", "", "policies: [open]")
)

// features is two replicas on testdata/features.yaml. Its Envoy passes paths and
// request ids on untouched, as one that is not set up like ours would.
func features(t *testing.T) *stack.Stack {
	t.Helper()
	return sharedStack(t, "features", func() stack.Options {
		return stack.Options{
			Config: featuresConfig, Replicas: 2,
			Keys: withSpareKeys(onPlan, onAccount, overridden, unlimitedKey, namesake, onlyOnOpenKey) + `
accounts:
  planned: {plan: pro}
  special: {plan: pro, limits: {plans.key: 6, plans.account: 60}}
`,
			Envoy: envoytest.Options{Edits: []envoytest.Edit{
				envoytest.Remove(envoytest.Manager + "/normalize_path"),
				envoytest.Remove(envoytest.Manager + "/merge_slashes"),
				envoytest.Set(envoytest.Manager+"/preserve_external_request_id", "true"),
			}},
		}
	})
}

var ietfSeconds = regexp.MustCompile(`;t=\d+`)

// wantLeft checks the RateLimit header, but for its seconds.
func (r reply) wantLeft(want string) reply {
	r.t.Helper()
	if got := ietfSeconds.ReplaceAllString(r.header.Get("RateLimit"), ""); got != want {
		r.t.Fatalf("want %s left, got %s", want, r)
	}
	return r
}

func TestTheNumberInForceIsTheKeysElseTheAccountsElseThePlansElseThePolicys(t *testing.T) {
	t.Parallel()
	s := features(t)
	as(t, s, freshKey()).get("/plans").want(200, `RateLimit-Policy: "key";q=2;w=3600, "account";q=20;w=3600`).wantUpstream("X-Cupo-Plan:")
	as(t, s, onPlan).get("/plans").want(200, `RateLimit-Policy: "key";q=4;w=3600, "account";q=40;w=3600`).wantUpstream("X-Cupo-Plan: pro")
	as(t, s, onAccount).get("/plans").want(200, `RateLimit-Policy: "key";q=6;w=3600, "account";q=60;w=3600`)
	as(t, s, overridden).allows(8, "/plans")
	as(t, s, unlimitedKey).spend(10, http.MethodGet, "/plans").wantLeft(`"account";r=41`)
	// A key with no account has a quota of its own, even if an account has its name.
	as(t, s, namesake).get("/plans").want(200).wantLeft(`"key";r=1, "account";r=19`)
}

func TestARunawayKeySpendsNoMoreOfItsAccountThanItsOwnLimit(t *testing.T) {
	t.Parallel()
	s, keys := features(t), freshAccount()
	runaway := as(t, s, keys[0])
	wantEachRemainingOnce(t, inParallel(10, 10, func(int) reply { return runaway.get("/shared") }), 5)
	// Both limits refuse the sixth, and the account's is the longer wait.
	if r := as(t, s, keys[1]).allows(5, "/shared").wantRefusal(10); r.number("Retry-After") <= 3600 {
		t.Fatalf("want the wait of the two-hour window, got %s", r)
	}
}

func TestEachLimitCountsOnlyWhatItMatches(t *testing.T) {
	t.Parallel()
	c := as(t, features(t), freshKey())
	c.spend(20, http.MethodGet, "/matches").want(200, "RateLimit-Limit: 1000", "RateLimit-Remaining: 980")
	c.spend(10, http.MethodDelete, "/matches").want(200, "RateLimit-Limit: 10", "RateLimit-Remaining: 0")
	c.try(http.MethodDelete, "/matches").wantRefusal(10)
	c.with("X-Version", "beta").get("/matches").want(200, "RateLimit-Limit: 30", "RateLimit-Remaining: 29")
	c.with("X-Version", "stable").get("/matches").want(200, "RateLimit-Limit: 1000", "RateLimit-Remaining: 968")
}

func TestThePolicyIsTheMatchOfHighestPriorityAndNoneIsA500(t *testing.T) {
	t.Parallel()
	c := as(t, features(t), freshKey())
	for i, host := range []string{"partners.example.com", "Partners.Example.COM:8443", "partners.example.com."} {
		c.with("Host", host).get("/matches").want(200, "RateLimit-Limit: 77", fmt.Sprint("RateLimit-Remaining: ", 76-i))
	}
	c.with("Host", "example.com").get("/matches").want(200, "RateLimit-Remaining: 999")
	c.get("/nowhere").want(500).wantNoLimits()
}

func TestPathsCannotBeGamed(t *testing.T) {
	t.Parallel()
	s := features(t)
	c := as(t, s, freshKey())
	for _, path := range []string{
		"/matches/free/../paid", "/matches/free/%2e%2e/paid", "/matches/free/%2E./paid", "/matches/free%2F..%2Fpaid",
		"/matches/free/..;/paid", "/matches/./paid", "/matches/free/..%5Cpaid", "/login/../matches",
	} {
		c.get(path).want(400).wantNoLimits()
		anonymous(t, s).get(path).want(400)
	}
	for _, path := range []string{"/matches//paid", "//matches/paid", "/matches/paid;x", "/matches/paid%2Fx", "/matches;x/paid"} {
		c.get(path).want(400).wantNoLimits()
	}
	for i, path := range []string{"/matches/paid", "/matches/PAID/", "/matches/%70aid", "/matches/paid?to=/../free", "/matches/paid/a//b"} {
		c.get(path).want(200, "RateLimit-Limit: 50", fmt.Sprint("RateLimit-Remaining: ", 49-i))
	}
	for i, path := range []string{"/matches/projects/a%2Fb", "/matches/paidless", "/matches/a..b", "/matches/a;v=1"} {
		c.get(path).want(200, "RateLimit-Limit: 1000", fmt.Sprint("RateLimit-Remaining: ", 994-i))
	}
}

func TestBehindTheShippedEnvoyAnOddPathIsCountedAsWhatTheUpstreamGetsOrRefused(t *testing.T) {
	t.Parallel()
	c := as(t, shipped(t), freshKey())
	for _, path := range []string{"/tiered/../calendar", "//calendar", "/tiered/%2e%2e/calendar", "/healthz/../calendar", "/%72eports", "/REPORTS;x"} {
		c.get(path).want(200, "RateLimit-Limit: 60")
	}
	c.get("/tiered%2F..%2Fcalendar").want(400)
	// Newer Envoys resolve this one, and older ones leave it to cupo.
	if r := c.get("/healthz/..;/calendar"); r.status != 400 {
		r.want(200, "RateLimit-Limit: 60")
	}
}

func TestEachLimitTakesTheFirstCostThatFits(t *testing.T) {
	t.Parallel()
	c := as(t, features(t), freshKey())
	c.get("/costs/quota").want(200).wantLeft(`"calls";r=100, "points";r=25`)
	c.get("/costs/export").want(200).wantLeft(`"calls";r=98, "points";r=15`)
	c.get("/costs/export").want(200).wantLeft(`"calls";r=96, "points";r=5`)
	c.get("/costs/export").want(429).wantLeft(`"calls";r=96, "points";r=5`)
	c.get("/costs/batch").want(200).wantLeft(`"calls";r=94, "points";r=3`)
	c.allows(3, "/costs/other")
	c.get("/costs/quota").want(200, "Retry-After:").wantLeft(`"calls";r=91, "points";r=0`)
}

func TestAnonymousAdmitsRequestsWithNoKeyButNotWithABadOne(t *testing.T) {
	t.Parallel()
	c := anonymous(t, features(t)).with("X-Forwarded-For", freshAddress())
	c.with("X-API-Key", "wrong").get("/open").want(401)
	c.get("/open").want(200, "RateLimit-Limit: 2").wantUpstream("X-Cupo-Key:")
	c.allows(1, "/open/more")
	c.with("X-API-Key", freshKey().Secret).get("/open").want(200, "RateLimit-Remaining: 99")
}

func TestKeyFromSaysWhereTheKeyIsAndStripKeyKeepsItFromTheUpstream(t *testing.T) {
	t.Parallel()
	c, k := anonymous(t, features(t)), freshKey()
	c.with("X-Token", k.Secret).get("/sources").want(200).wantUpstream("X-Cupo-Key: "+k.ID, "X-Token:")
	for _, pair := range []string{"anyone:" + k.Secret, k.Secret + ":"} {
		c.with("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(pair))).get("/sources").
			want(200).wantUpstream("X-Cupo-Key: "+k.ID, "Authorization:")
	}
	c.with("Authorization", "Basic not*base64").get("/sources").want(401)
	c.with("X-API-Key", k.Secret).get("/sources").want(401)
	c.with("X-API-Key", k.Secret).get("/open").want(200).wantUpstream("X-API-Key: " + k.Secret)
}

func TestEveryDialectDescribesTheSameState(t *testing.T) {
	t.Parallel()
	s := features(t)
	c := as(t, s, freshKey())
	first := c.get("/dialects").want(200,
		"RateLimit-Limit: 3", "RateLimit-Remaining: 2", "RateLimit-Reset: 3600",
		`RateLimit-Policy: "hour";q=3;w=3600, "day";q=2;w=86400`, `RateLimit: "hour";r=2;t=3600, "day";r=1;t=86400`,
		"X-RateLimit-Limit: 3", "X-RateLimit-Remaining: 2", "X-RateLimit-Resource: hour")
	if at := time.Unix(int64(first.number("X-RateLimit-Reset")), 0).Add(-time.Hour); at.Before(first.sent.Truncate(time.Millisecond)) || at.After(first.received.Add(time.Second)) {
		t.Errorf("want the Unix time an hour from now, rounded up, got %s", first)
	}
	r := c.allows(1, "/dialects").wantRefusal(2).wantLeft(`"hour";r=1, "day";r=0`).
		want(429, "X-RateLimit-Limit: 2", "X-RateLimit-Remaining: 0", "X-RateLimit-Resource: day")
	r.wantJSON(fmt.Sprintf(`{"why":"Only 2 \"a day\"","wait":%d,"text":"%[1]d s","id":"%s"}`, r.number("Retry-After"), r.header.Get("X-Request-Id")))
	anonymous(t, s).get("/dialects").want(401).wantJSON(`{"who":["are","you"]}`)
}

func TestARequestIDOfTheClientsChoosingStaysShortText(t *testing.T) {
	t.Parallel()
	c := as(t, features(t), freshKey())
	c.allows(2, "/dialects")
	for _, id := range []string{`a","wait":"b\`, "{message}", "niño", strings.Repeat("x", 30_000)} {
		r := c.with("X-Request-Id", id).get("/dialects").want(429)
		var body struct {
			ID   string
			Wait int
		}
		if err := json.Unmarshal([]byte(r.body), &body); err != nil || body.ID == "" || !strings.HasPrefix(id, body.ID) || len(r.body) > 1000 {
			t.Errorf("got the body %.200s (%v)", r.body, err)
		}
	}
}

func TestAShadowLimitIsSeenByTheUpstreamTheLogAndTheMetricsButNotTheClient(t *testing.T) {
	t.Parallel()
	s, k := features(t), freshKey()
	c := as(t, s, k)
	for i, verdict := range []string{"allowed", "allowed", "limited", "limited"} {
		r := c.get("/trial").wantUpstream("X-Cupo-Verdict: "+verdict).wantLeft(fmt.Sprintf(`"key";r=%d`, 3-i)).
			want(200, "RateLimit-Limit: 4", `RateLimit-Policy: "key";q=4;w=3600`, "Retry-After:", "X-Cupo-Verdict:")
		logged := logLine{Key: k.ID, Policy: "trial"}
		if verdict == "limited" {
			logged.Refusal = refusal{k.ID, "trial", "planned", "limited"}
		}
		r.wantLogged(s, logged)
	}
	c.get("/trial").wantRefusal(4)
	if got := stacktest.Metric(t, s, decisions, `policy="trial"`, `limit="planned"`, `outcome="limited"`, `shadow="true"`); got != 2 {
		t.Errorf("the metrics have %v shadow refusals, want 2", got)
	}
}

func TestEachShadowLimitReportsWhatItAloneWouldRefuse(t *testing.T) {
	t.Parallel()
	config, sizes := strings.Replace(hourlyWith("100"), "    costs:", "%s    costs:", 1), []int{5, 10, 20}
	var shadows string
	for _, size := range sizes {
		shadows += fmt.Sprintf("      - {name: max%d, per: key, limit: %[1]d, window: 1h, shadow: true}\n", size)
	}
	s := ownStack(t, stack.Options{Config: fmt.Sprintf(config, shadows), Keys: stack.KeysYAML(keyOnItsOwn), Replicas: 2})
	as(t, s, keyOnItsOwn).spend(40, http.MethodGet, "/").want(200, "RateLimit-Remaining: 60")
	for _, size := range sizes {
		stacktest.AwaitMetric(t, s, decisions, float64(40-size), fmt.Sprintf(`limit="max%d"`, size), `outcome="limited"`, `shadow="true"`)
	}
}

func TestAShadowPolicyChangesNothingForTheClientNotEvenA401(t *testing.T) {
	t.Parallel()
	s, k := features(t), freshKey()
	for _, step := range []struct {
		caller
		path, verdict string
	}{
		{as(t, s, k), "/dry", "allowed"},
		{as(t, s, k), "/dry", "allowed"},
		{as(t, s, k), "/dry", "limited"},
		{anonymous(t, s), "/dry", "unauthorized"},
		{as(t, s, onlyOnOpenKey), "/dry", "forbidden"},
	} {
		step.get(step.path).want(200, "WWW-Authenticate:").wantNoLimits().wantUpstream("X-Cupo-Verdict: " + step.verdict)
	}
	as(t, s, k).get("/dry").wantLogged(s, logLine{Key: k.ID, Policy: "dry", Refusal: refusal{k.ID, "dry", "key", "limited"}})
}
