//go:build !short

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

var (
	expiredKey  = key("expired", "", "expires: 2020-01-01")
	revokedKey  = key("revoked", "", "revoked: true")
	elsewhere   = key("elsewhere", "", "policies: [calendar]")
	loweredKey  = key("lowered", "", "limits: {tiered.key: 2}")
	keyOnItsOwn = key("solo", "", "")
)

var shippedRoutes = []envoytest.Route{
	{Prefix: "/tiered", Policy: "tiered"},
	{Prefix: "/sliding", Policy: "sliding"},
	{Prefix: "/calendar", Policy: "calendar"},
	{Prefix: "/misnamed", Policy: "no-such-policy"},
}

// shipped is three replicas with no --config, on one memcached.
func shipped(t *testing.T) *stack.Stack {
	t.Helper()
	return sharedStack(t, "shipped", func() stack.Options {
		return stack.Options{
			Keys:     withSpareKeys(expiredKey, elsewhere, loweredKey, keyOnItsOwn) + "  - {id: revoked, revoked: true}\n",
			Replicas: 3,
			Envoy:    envoytest.Options{Routes: shippedRoutes},
		}
	})
}

// forEach runs a test under each policy, whose route is /POLICY.
func forEach(t *testing.T, policies string, test func(t *testing.T, path string)) {
	t.Parallel()
	for policy := range strings.FieldsSeq(policies) {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			test(t, "/"+policy)
		})
	}
}

func (r reply) wantTieredRefusal(limit int, message string) reply {
	r.t.Helper()
	return r.wantRefusal(limit).want(429, "RateLimit-Policy:").wantJSON(fmt.Sprintf(
		`{"error":{"code":"RATE_LIMITED","message":"%s","retry_after":%d,"request_id":"req_%s"}}`,
		message, r.number("Retry-After"), r.header.Get("X-Request-Id")))
}

func TestAKeyGets300AMinuteAndItsAccount600(t *testing.T) {
	forEach(t, "tiered sliding", func(t *testing.T, path string) {
		s, keys := shipped(t), freshAccount()
		c := as(t, s, keys[0])
		first := c.get(path).want(200,
			"RateLimit-Limit: 300", "RateLimit-Remaining: 299", "RateLimit-Reset: 60", "RateLimit-Policy:", "Retry-After:")
		for left := 298; left >= 0; left-- {
			c.get(path).want(200, "RateLimit-Limit: 300", fmt.Sprint("RateLimit-Remaining: ", left)).wantResetAfter(first, time.Minute)
		}
		c.get(path).wantResetAfter(first, time.Minute).
			wantTieredRefusal(300, "Superaste 300 peticiones por minuto con esta key. Espera y reintenta.")

		as(t, s, keys[1]).spend(300, http.MethodGet, path)
		as(t, s, keys[2]).get(path).wantResetAfter(first, time.Minute).
			wantTieredRefusal(600, "Superaste 600 peticiones por minuto con esta cuenta. Espera y reintenta.")
	})
}

func TestPostAndPatchShare60AMinuteAndRefusedWritesCostNothing(t *testing.T) {
	forEach(t, "tiered sliding", func(t *testing.T, path string) {
		c := as(t, shipped(t), freshKey())
		c.spend(30, http.MethodPost, path)
		c.spend(30, http.MethodPatch, path).want(200, "RateLimit-Limit: 300", "RateLimit-Remaining: 240")
		for _, method := range []string{http.MethodPost, http.MethodPatch} {
			c.try(method, path).wantTieredRefusal(60, "Superaste 60 escrituras por minuto con esta key. Espera y reintenta.")
		}
		for i, method := range []string{http.MethodGet, http.MethodPut, http.MethodDelete} {
			c.try(method, path).want(200, fmt.Sprint("RateLimit-Remaining: ", 239-i))
		}
	})
}

func TestCalendarGives60UntilTheMinuteEnds(t *testing.T) {
	t.Parallel()
	c := as(t, shipped(t), freshKey())
	awaitTimeLeftIn(time.Minute)
	end := time.Now().Truncate(time.Minute).Add(time.Minute)
	for left := 59; left >= 0; left-- {
		c.try([]string{http.MethodGet, http.MethodPost}[left%2], fmt.Sprint("/calendar/", left)).wantReset(end, end).
			want(200, "RateLimit-Limit: 60", fmt.Sprint("RateLimit-Remaining: ", left), "RateLimit-Policy: 60;w=60", "Retry-After:")
	}
	c.get("/calendar").wantRefusal(60).want(429, "RateLimit-Policy: 60;w=60").wantReset(end, end).
		wantJSON(`{"error":"Rate limit exceeded"}`)
	c.try(http.MethodHead, "/calendar").wantRefusal(60)
}

func TestTheMessageGivesTheNumberInForce(t *testing.T) {
	t.Parallel()
	as(t, shipped(t), loweredKey).allows(2, "/tiered").
		wantTieredRefusal(2, "Superaste 2 peticiones por minuto con esta key. Espera y reintenta.")
}

func TestHeadersAreOnEveryReplyOfTheUpstreamAndReplaceItsOwn(t *testing.T) {
	forEach(t, "tiered sliding calendar", func(t *testing.T, path string) {
		c, limit := as(t, shipped(t), freshKey()), 300
		if path == "/calendar" {
			limit = 60
			awaitTimeLeftIn(time.Minute)
		}
		for i, r := range []reply{
			c.try(http.MethodHead, path).want(200),
			c.with("Reply-Status", "503").with("Reply-Header", "Retry-After: 120").get(path).want(503, "Retry-After: 120"),
			c.with("Reply-Status", "429").get(path).want(429, "Retry-After:"),
			c.with("Reply-Header", "RateLimit-Limit: 7").get(path).want(200),
		} {
			r.want(r.status, fmt.Sprint("RateLimit-Limit: ", limit), fmt.Sprint("RateLimit-Remaining: ", limit-1-i)).number("RateLimit-Reset")
		}
	})
}

func TestEveryBadKeyGetsTheSame401(t *testing.T) {
	forEach(t, "tiered sliding calendar", func(t *testing.T, path string) {
		s, blocked := shipped(t), freshKey()
		_, err := s.Replicas[0].Command(t.Context(), "block", blocked.ID)
		testkit.Must(t, err)
		for _, replica := range s.Replicas {
			testkit.Eventually(t, "the block to spread", func() bool {
				usage, err := replica.Command(t.Context(), "usage", blocked.ID, "--json")
				var u struct{ Blocked bool }
				return err == nil && json.Unmarshal([]byte(usage), &u) == nil && u.Blocked
			})
		}

		seen := map[string]bool{}
		for _, c := range []caller{
			anonymous(t, s), as(t, s, key("unknown", "", "")), as(t, s, expiredKey), as(t, s, revokedKey), as(t, s, blocked),
			anonymous(t, s).with("X-API-Key", stack.Hash(keyOnItsOwn.Secret)),
		} {
			r := c.get(path).want(401, "Content-Type: application/json").wantNoLimits()
			if r.header.Get("WWW-Authenticate") == "" {
				t.Fatalf("no WWW-Authenticate in %s", r)
			}
			seen[r.header.Get("WWW-Authenticate")+strings.ReplaceAll(r.body, r.header.Get("X-Request-Id"), "")] = true
			if path == "/calendar" {
				r.wantJSON(`{"error":"Unauthorized"}`)
				continue
			}
			var body struct{ Error map[string]string }
			testkit.Must(t, json.Unmarshal([]byte(r.body), &body))
			if e := body.Error; len(e) != 3 || e["code"] != "UNAUTHORIZED" || e["message"] == "" || e["request_id"] != "req_"+r.header.Get("X-Request-Id") {
				t.Fatalf("got %s", r)
			}
		}
		if len(seen) != 1 {
			t.Fatalf("the replies tell bad keys apart: %v", seen)
		}
	})
}

func TestAKeyOutsideItsPoliciesGets403(t *testing.T) {
	t.Parallel()
	c := as(t, shipped(t), elsewhere)
	c.get("/calendar").want(200)
	if r := c.get("/tiered").want(403, "Content-Type: application/json").wantNoLimits(); !json.Valid([]byte(r.body)) {
		t.Fatalf("got %s", r)
	}
}

func TestTheKeyIsTheFirstPresentOfXAPIKeyAndBearer(t *testing.T) {
	t.Parallel()
	c, keys := anonymous(t, shipped(t)), freshAccount()
	for _, scheme := range []string{"Bearer ", "bearer ", "BEARER "} {
		c.with("Authorization", scheme+keys[0].Secret).get("/").want(200).wantUpstream("X-Cupo-Key: " + keys[0].ID)
	}
	c.with("Authorization", keys[0].Secret).get("/").want(401)
	c = c.with("Authorization", "Bearer "+keys[0].Secret)
	c.with("X-API-Key", keys[1].Secret).get("/").want(200).wantUpstream("X-Cupo-Key: " + keys[1].ID)
	c.with("X-API-Key", "").get("/").want(200).wantUpstream("X-Cupo-Key: " + keys[0].ID)
	c.with("X-API-Key", "wrong").get("/").want(401)
}

func TestTheUpstreamHearsOnlyFromCupoWhoIsCalling(t *testing.T) {
	t.Parallel()
	forging := func(c caller) caller {
		for _, name := range []string{"key", "account", "plan", "policy", "verdict"} {
			c = c.with("X-Cupo-"+name, "forged")
		}
		return c
	}
	// cupo must manage alone too, as under Istio, where nothing strips the prefix.
	member := accountKeys(0)[0]
	unstripped := ownStack(t, stack.Options{
		Keys:  stack.KeysYAML(member, keyOnItsOwn),
		Envoy: envoytest.Options{Edits: []envoytest.Edit{envoytest.Remove(envoytest.Manager + "/early_header_mutation_extensions")}},
	})
	for _, s := range []*stack.Stack{shipped(t), unstripped} {
		forging(as(t, s, member)).get("/").want(200).wantUpstream(
			"X-Cupo-Key: "+member.ID, "X-Cupo-Account: "+member.Account, "X-Cupo-Plan:", "X-Cupo-Policy: tiered", "X-Cupo-Verdict:")
		forging(as(t, s, keyOnItsOwn)).get("/").want(200).wantUpstream("X-Cupo-Key: solo", "X-Cupo-Account:", "X-Cupo-Plan:")
	}
	forging(anonymous(t, shipped(t))).get("/healthz").want(200).wantNoLimits().wantUpstream("X-Cupo-Key:", "X-Cupo-Account:")
}

func TestPoliciesShareNoQuotaAndTieredIsTheDefault(t *testing.T) {
	t.Parallel()
	c := as(t, shipped(t), freshKey())
	c.get("/tiered").want(200, "RateLimit-Remaining: 299")
	c.get("/sliding").want(200, "RateLimit-Remaining: 299")
	c.get("/reports/2026").want(200, "RateLimit-Remaining: 59")
	c.get("/anything").want(200, "RateLimit-Remaining: 298")
	c.get("/ping").want(200, "RateLimit-Remaining: 297")
}

func TestARouteThatNamesAnUnknownPolicyIsA500AndALogLine(t *testing.T) {
	t.Parallel()
	s := shipped(t)
	as(t, s, freshKey()).get("/misnamed").want(500).wantNoLimits()
	testkit.Eventually(t, "the log line", func() bool {
		return strings.Contains(s.Replicas[0].Log()+s.Replicas[1].Log()+s.Replicas[2].Log(), "no-such-policy")
	})
}

func TestTheAccessLogShowsKeyPolicyAndTheLimitThatRefused(t *testing.T) {
	t.Parallel()
	s, k := shipped(t), freshKey()
	c := as(t, s, k)
	c.spend(60, http.MethodPost, "/sliding").wantLogged(s, logLine{Key: k.ID, Policy: "sliding"})
	c.post("/sliding").want(429).wantLogged(s, logLine{Refusal: refusal{k.ID, "sliding", "writes", "limited"}})
	anonymous(t, s).with("X-Cupo-Key", "forged").get("/").want(401).
		wantLogged(s, logLine{Refusal: refusal{Policy: "tiered", Verdict: "unauthorized"}})
}

func TestABrowserCanReadARefusalAndItsPreflightNeedsNoKey(t *testing.T) {
	t.Parallel()
	const origin = "https://app.example.com"
	c := anonymous(t, shipped(t)).with("Origin", origin)
	c.with("Access-Control-Request-Method", "POST").try(http.MethodOptions, "/").want(200, "Access-Control-Allow-Origin: "+origin)

	c = c.with("X-API-Key", freshKey().Secret)
	c.spend(60, http.MethodPost, "/")
	r := c.post("/").want(429, "Access-Control-Allow-Origin: "+origin)
	for _, name := range []string{"ratelimit-limit", "ratelimit-remaining", "ratelimit-reset", "retry-after"} {
		if !strings.Contains(r.header.Get("Access-Control-Expose-Headers"), ","+name+",") {
			t.Errorf("%s is hidden from scripts: %s", name, r)
		}
	}
}

func TestWithNoMemcachedOneProcessCountsAlike(t *testing.T) {
	t.Parallel()
	c := as(t, ownStack(t, stack.Options{Keys: stack.KeysYAML(keyOnItsOwn), InProcess: true}), keyOnItsOwn)
	wantEachRemainingOnce(t, inParallel(400, 16, func(int) reply { return c.get("/") }), 300)
}
