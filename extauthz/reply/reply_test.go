package reply_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
)

// twoLimits opens a file whose next line is a field of its policy, or a third limit.
const twoLimits = `
default: api
policies:
  api:
    algorithm: first-request
    limits:
      - {name: minute, per: key, limit: 3, window: 1m}
      - {name: hour, per: account, limit: 2, window: 1h, message: "Only {limit} \"calls\" in {window}"}
`

func TestEachDialect(t *testing.T) {
	for dialect, want := range map[string]fields{
		"[]":          {},
		"policy":      {"ratelimit-policy": "3;w=60"},
		"x-ratelimit": {"x-ratelimit-limit": "3", "x-ratelimit-remaining": "2", "x-ratelimit-reset": "1800000098"},
		"ietf":        {"ratelimit-policy": `"minute";q=3;w=60, "hour";q=2;w=3600`, "ratelimit": `"minute";r=2;t=60, "hour";r=1;t=3600`},
	} {
		got := newFixture(t, twoLimits+"    report: first\n    headers: "+dialect).send("GET /", withKey).Client
		same(t, got, want)
		for _, value := range got {
			if _, err := httpsfv.UnmarshalList([]string{value}); err != nil {
				t.Errorf("%s is not a structured field: %v", value, err)
			}
		}
	}
}

func TestABucketShowsItsBurstAsTheLimitAndItsRateAsTheQuota(t *testing.T) {
	f := newFixture(t, `{default: a, policies: {a: {headers: [ratelimit, ietf], extra_headers: {X-Rate: "{limit}/{burst} {name}"},
  limits: [{name: b, per: key, limit: 10, burst: 50, window: 1s, algorithm: bucket}]}}}`)
	same(t, f.send("GET /", withKey).Client, fields{
		"ratelimit-limit": "50", "ratelimit-remaining": "49", "ratelimit-reset": "1",
		"ratelimit-policy": `"b";q=10;w=1`, "ratelimit": `"b";r=49;t=1`, "x-rate": "10/50 b",
	})
}

func TestALimitThatCostsNothingIsDescribedOnlyIfAllDo(t *testing.T) {
	f := newFixture(t, twoLimits+"    costs: [{match: {headers: {x-member: yes}}, cost: 0, limits: [hour]}]")
	f.sendMany(2, "GET /", withKey)
	f.now = f.now.Add(time.Minute)
	same(t, f.send("GET /", withKey, "x-member: yes").Client, fields{"ratelimit-limit": "3", "ratelimit-remaining": "2", "ratelimit-reset": "60"})
}

func TestOnlyABearerTokenIsToldWhatIsWrongWithIt(t *testing.T) {
	f := newFixture(t, twoLimits+"    key_from: [header:x-api-key, basic, bearer]")
	const bare = `Basic realm="api", Bearer realm="api"`
	for header, want := range map[string]string{
		"authorization: Bearer wrong":   bare + `, error="invalid_token"`,
		"authorization: Bearer":         bare,
		"authorization: Basic d3Jvbmc6": bare,
		"x-api-key: wrong":              bare,
	} {
		same(t, f.send("GET /", header).Client["www-authenticate"], want)
	}
	same(t, f.sendAs(extauthz.Forbidden, "GET /", "authorization: Bearer secret").Client["www-authenticate"], bare+`, error="insufficient_scope"`)
}

func TestByDefaultTheLimitWithTheLeastLeftIsDescribed(t *testing.T) {
	same(t, newFixture(t, twoLimits).send("GET /", withKey).Client,
		fields{"ratelimit-limit": "2", "ratelimit-remaining": "1", "ratelimit-reset": "3600"})
}

func TestOfSeveralRefusalsTheLongestWaitIsDescribed(t *testing.T) {
	f := newFixture(t, twoLimits+"      - {name: second, per: key, limit: 2, window: 1s}")
	refused := f.sendMany(3, "GET /", withKey)
	same(t, refused.Client["retry-after"], "3600")
	same(t, refused.Body, `{"error":"Only 2 \"calls\" in 1h"}`)
}

func TestARetryAfterTheStatedWaitPasses(t *testing.T) {
	for left, want := range map[time.Duration]string{time.Millisecond: "1", 900 * time.Millisecond: "1", time.Second: "1", 1900 * time.Millisecond: "2"} {
		f := newFixture(t, twoLimits)
		f.sendMany(2, "GET /", withKey)
		f.now = f.now.Add(time.Hour - left)
		same(t, f.send("GET /", withKey).Client["retry-after"], want)
		wait, _ := time.ParseDuration(want + "s")
		f.now = f.now.Add(wait)
		same(t, f.send("GET /", withKey).Status, 200)
	}
}

func TestABodyKeepsTheFilesOrderTypesAndText(t *testing.T) {
	f := newFixture(t, twoLimits+`    rejected:
      z: ["{retry_after}", "{retry_after}s", "{used}", "{remaining}", "{cost}", 429, 1.50, "7", True, ~, {}, []]
      a: "<ñ> & \\ \n{policy}.{name} {{id}} { not one }"
      "{limit}\"": {when: 2027-01-02}
`)
	same(t, f.sendMany(3, "GET /", withKey).Body,
		`{"z":[3600,"3600s",2,0,1,429,1.50,"7",true,null,{},[]],"a":"<ñ> & \\ \napi.hour {id} { not one }","{limit}\"":{"when":"2027-01-02"}}`)
}

func TestAClientsRequestIDStaysTextAndIsCapped(t *testing.T) {
	f := newFixture(t, twoLimits+`    unauthorized: {id: "{request_id}"}`+"\n"+`    extra_headers: {x-id: "{request_id}"}`)
	for sent, want := range map[string]string{
		`","admin":true,"{policy}\`:    `","admin":true,"{policy}\`,
		"a\r\n\x00\xff":                "a\r\n\x00\ufffd",
		strings.Repeat("é", 15_000):    strings.Repeat("é", 64),
		"a" + strings.Repeat("é", 100): "a" + strings.Repeat("é", 63) + "\ufffd",
	} {
		var body fields
		testkit.Must(t, json.Unmarshal([]byte(f.send("GET /", "x-request-id: "+sent).Body), &body))
		same(t, body, fields{"id": want})
	}
	same(t, f.send("GET /", withKey, "x-request-id: a\r\nb: c").Client["x-id"], "a  b: c")
}

func TestOnlyGRPCCallersGetResourceExhausted(t *testing.T) {
	f := newFixture(t, twoLimits+"    headers: []")
	f.sendMany(2, "GET /", withKey)
	grpc := fields{"retry-after": "3600", "x-envoy-ratelimited": "true", "grpc-status": "8", "grpc-retry-pushback-ms": "3600000"}
	plain := fields{"retry-after": "3600", "x-envoy-ratelimited": "true", "content-type": "application/json"}
	for contentType, want := range map[string]fields{"application/grpc": grpc, "application/grpc+proto": grpc, "application/grpcx": plain, "application/json": plain} {
		same(t, f.send("POST /a.B/C", withKey, "content-type: "+contentType).Client, want)
	}
	same(t, f.send("POST /a.B/C", "content-type: application/grpc").Client["grpc-status"], "16")
}

func TestALimitOfZeroIsA403AndUnlimitedIsNotReported(t *testing.T) {
	f := newFixture(t, twoLimits+`      - {name: closed, per: ip, limit: 0, window: 1m, match: {methods: DELETE}}
  free: {algorithm: sliding, limits: [{name: a, per: key, limit: unlimited, window: 1m}]}`)
	same(t, f.send("DELETE /", withKey), answer{
		Status: 403, Client: fields{"content-type": "application/json"}, Body: `{"error":"Forbidden"}`,
		Metadata: fields{"key": "prod", "policy": "api", "limit": "closed", "verdict": "forbidden"},
		Decision: extauthz.Summary{Policy: "api", Limit: "closed", Outcome: extauthz.Forbidden, Key: "prod", Account: "acme"},
	})
	free := f.send("GET / free", withKey)
	same(t, free.Status, 200)
	same(t, free.Client, nil)
}

func TestCostZeroShowsASpentQuotaAndPasses(t *testing.T) {
	f := newFixture(t, twoLimits+"    report: tightest\n    costs: [{match: {paths: [/quota]}, cost: 0}]")
	f.sendMany(2, "GET /", withKey)
	got := f.send("GET /quota", withKey)
	same(t, got.Status, 200)
	same(t, got.Client, fields{"ratelimit-limit": "2", "ratelimit-remaining": "0", "ratelimit-reset": "3600"})
}

func TestStripKeyRemovesEveryCopyOfTheKeyAndNothingElse(t *testing.T) {
	f := newFixture(t, twoLimits+"    strip_key: true")
	same(t, f.send("GET /", withKey, "authorization: Bearer users-own").Removed, []string{"x-cupo-verdict", "x-api-key"})
	same(t, f.send("GET /", withKey, "authorization: Bearer secret").Removed, []string{"x-cupo-verdict", "x-api-key", "authorization"})

	removed := newFixture(t, twoLimits+"    strip_key: true\n    shadow: true").send("GET /a/../b", withKey).Removed
	same(t, removed[len(removed)-1], "x-api-key")
}

func TestAClientsOwnIdentityHeadersAreRemovedWhereCupoHasNone(t *testing.T) {
	f := newFixture(t, twoLimits+"    anonymous: guests\n  guests: {auth: none}\nallow_preflight: true")
	guest := f.send("GET /")
	same(t, guest.Upstream, fields{"x-cupo-policy": "guests"})
	same(t, guest.Removed, []string{"x-cupo-key", "x-cupo-account", "x-cupo-plan", "x-cupo-verdict"})
	same(t, f.send("OPTIONS /", "origin: a", "access-control-request-method: GET"),
		answer{Status: 200, Decision: extauthz.Summary{Outcome: extauthz.Allowed}, Removed: []string{"x-cupo-key", "x-cupo-account", "x-cupo-plan", "x-cupo-policy", "x-cupo-verdict"}})
}

func TestAShadowLimitTellsEveryoneButTheClient(t *testing.T) {
	f := newFixture(t, `
default: api
policies:
  api:
    algorithm: first-request
    headers: [ratelimit, ietf]
    limits:
      - {name: trial, per: key, limit: 1, window: 1h, shadow: true, match: {paths: [/trial]}}
      - {name: closed, per: key, limit: 0, window: 1h, shadow: true, match: {methods: DELETE}}
      - {name: key, per: key, limit: 9, window: 1m}
`)
	same(t, f.send("GET /trial", withKey).Upstream["x-cupo-verdict"], "allowed")
	same(t, f.send("GET /trial", withKey), answer{
		Status: 200,
		Client: fields{
			"ratelimit-limit": "9", "ratelimit-remaining": "7", "ratelimit-reset": "60",
			"ratelimit-policy": `"key";q=9;w=60`, "ratelimit": `"key";r=7;t=60`,
		},
		Upstream: fields{"x-cupo-key": "prod", "x-cupo-account": "acme", "x-cupo-plan": "pro", "x-cupo-policy": "api", "x-cupo-verdict": "limited"},
		Metadata: fields{"key": "prod", "policy": "api", "limit": "trial", "verdict": "limited"},
		Decision: extauthz.Summary{Policy: "api", Limit: "trial", Outcome: extauthz.Limited, Shadow: true, Key: "prod", Account: "acme"},
	})
	for line, want := range map[string]string{"DELETE /": "forbidden", "GET //trial": "invalid", "GET /": ""} {
		got := f.send(line, withKey)
		same(t, got.Status, 200)
		same(t, got.Upstream["x-cupo-verdict"], want)
	}
	refused := f.sendMany(5, "GET /trial", withKey)
	same(t, refused.Client["retry-after"], "60")
	same(t, refused.Decision, extauthz.Summary{Policy: "api", Limit: "key", Outcome: extauthz.Limited, Key: "prod", Account: "acme"})
}

func TestUnderAShadowPolicyTheClientSeesNothingAndTheCountsSurviveEnforcing(t *testing.T) {
	f := newFixture(t, twoLimits+"    shadow: true")
	for _, c := range []struct {
		got          answer
		verdict, key string
	}{
		{f.sendMany(2, "GET /", withKey), "allowed", "prod"},
		{f.send("GET /", withKey), "limited", "prod"},
		{f.send("GET /"), "unauthorized", ""},
		{f.send("GET /a/../b", withKey), "invalid", ""},
		{f.sendAs(extauthz.Unauthorized, "GET /"), "unauthorized", ""},
		{f.sendAs(extauthz.StoreDown, "GET /"), "error", "prod"},
	} {
		same(t, c.got.Status, 200)
		same(t, c.got.Client, nil)
		same(t, [2]string{c.got.Upstream["x-cupo-verdict"], c.got.Upstream["x-cupo-key"]}, [2]string{c.verdict, c.key})
	}
	f.SetConfig(configtest.Parse(t, twoLimits))
	same(t, f.send("GET /", withKey).Status, 429)
}

func TestErrorsAreDenialsWithAJSONBody(t *testing.T) {
	f := newFixture(t, "")
	for outcome, status := range map[extauthz.Outcome]int{extauthz.Internal: 500, extauthz.Overloaded: 503, extauthz.Invalid: 400} {
		f.decision.Reset(outcome)
		got := f.render(new(check.Request))
		if got.Status != status || !json.Valid([]byte(got.Body)) || got.Client["content-type"] != "application/json" {
			t.Errorf("want %d, got %+v", status, got)
		}
	}
}
