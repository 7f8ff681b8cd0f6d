package extauthz_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
)

const policies = `
policies:
  api:     {algorithm: sliding, limits: &two [{name: key, per: key, limit: 2, window: 1h}]}
  lenient: {algorithm: sliding, limits: *two, on_store_error: allow}
  strict:  {algorithm: sliding, limits: *two, on_store_error: deny}
  trial:   {algorithm: sliding, limits: *two, on_store_error: deny, shadow: true}
  open:    {algorithm: sliding, auth: none, limits: [{name: ip, per: ip, limit: 1, window: 1h}]}
`

// entry is a line of keys.yaml, for a key whose secret is secret-ID.
func entry(id, more string) string {
	return fmt.Sprintf("  - {id: %s, sha256: %x, %s}\n", id, sha256.Sum256([]byte("secret-"+id)), more)
}

var someKeys = "keys:\n" + entry("a", "account: acme") + entry("b", "") + entry("expired", "expires: 2020-01-01") +
	entry("narrow", "policies: [lenient]") + entry("forbidden", "limits: {api.key: 0}")

type fixture struct {
	testing.TB
	*extauthz.Service
	limiter *counters.Limiter
	log     bytes.Buffer
}

func start(t testing.TB, nodes []counters.Store, config, keysFile string) *fixture {
	f := &fixture{TB: t, limiter: counters.New(counters.Options{Nodes: nodes, Log: slog.New(slog.DiscardHandler)})}
	t.Cleanup(f.limiter.Close)
	f.Service = extauthz.New(f.limiter, slog.New(slog.NewTextHandler(&f.log, nil)))
	t.Cleanup(f.Close)
	f.configure(config)
	f.setKeys(keysFile)
	return f
}

func (f *fixture) configure(text string) { f.SetConfig(configtest.Parse(f, text)) }

func (f *fixture) setKeys(text string) {
	f.Helper()
	set, err := keys.Parse(yamlfile.New("keys.yaml", []byte(text)))
	testkit.Must(f, err)
	f.SetKeys(set)
}

// request has the key with this id, or none for "".
func request(policy, path, id string) *check.Request {
	if id == "" {
		return configtest.Request("GET " + path + " " + policy)
	}
	return configtest.Request("GET "+path+" "+policy, "x-api-key: secret-"+id)
}

// ask gives the status, the client's Remaining, and the outcome that was reported.
func (f *fixture) ask(ctx context.Context, req *check.Request) string {
	var d extauthz.Decision
	var out check.Reply
	f.Decide(ctx, req, &d)
	reply.Render(&out, req, &d)
	got := fmt.Sprint(out.Status)
	if left, ok := maps.Collect(out.Client.All)["ratelimit-remaining"]; ok {
		got += " left=" + string(left)
	}
	if d.Shadow {
		got += " shadow"
	}
	return got + " " + d.Outcome.String()
}

func (f *fixture) expect(policy, id string, want ...string) {
	f.Helper()
	for i, want := range want {
		if got := f.ask(f.Context(), request(policy, "/", id)); got != want {
			f.Errorf("policy %q, key %q, request %d: got %q, want %q", policy, id, i+1, got, want)
		}
	}
}

func TestEachStepCanRefuseAndOnlyTheLastCounts(t *testing.T) {
	f := start(t, nil, policies, someKeys)
	f.expect("", "a", "500 no_policy")
	f.expect("typo", "a", "500 no_policy")
	for _, id := range []string{"a", "made-up"} {
		if got := f.ask(t.Context(), request("api", "/free/%2e%2e/paid", id)); got != "400 invalid" {
			t.Errorf("a dot segment with key %s: %s", id, got)
		}
	}
	for _, id := range []string{"", "made-up", "expired"} {
		f.expect("api", id, "401 unauthorized")
	}
	f.expect("api", "narrow", "403 forbidden")
	f.expect("api", "forbidden", "403 forbidden")
	if items := f.limiter.Stats().Items; items != 0 {
		t.Errorf("refusals made %d items", items)
	}
	f.expect("api", "a", "200 left=1 allowed", "200 left=0 allowed", "429 left=0 limited")
	f.expect("lenient", "narrow", "200 left=1 allowed")
	f.expect("open", "", "200 left=0 allowed", "429 left=0 limited")

	if log := f.log.String(); !strings.Contains(log, "policy=typo") || !strings.Contains(log, "no policy applies") || strings.Contains(log, "secret-") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestABlockedKeyIsUnknownUntilUnblocked(t *testing.T) {
	f := start(t, nil, policies, someKeys)
	testkit.Must(t, f.limiter.Block(t.Context(), keys.Subject("a"), time.Time{}))
	f.expect("api", "a", "401 unauthorized")
	f.expect("api", "b", "200 left=1 allowed")
	testkit.Must(t, f.limiter.Unblock(t.Context(), keys.Subject("a")))
	f.expect("api", "a", "200 left=1 allowed")
}

func TestAShadowPolicyRefusesNobodyAndItsCountsSurviveEnforcing(t *testing.T) {
	f := start(t, nil, policies, someKeys)
	f.expect("trial", "made-up", "200 shadow unauthorized")
	f.expect("trial", "a", "200 shadow allowed", "200 shadow allowed", "200 shadow limited")
	f.configure(strings.Replace(policies, "shadow: true", "shadow: false", 1))
	f.expect("trial", "a", "429 left=0 limited")
}

func TestAnOverrideWithATypoHoldsBackNoRevocation(t *testing.T) {
	f := start(t, nil, policies, someKeys)
	f.setKeys("keys:\n  - {id: a, revoked: true}\n" + entry("b", "limits: {api.kye: 9}"))
	f.expect("api", "a", "401 unauthorized")
	f.expect("api", "b", "200 left=1 allowed")
	if log := f.log.String(); !strings.Contains(log, "keys.yaml:3") || !strings.Contains(log, "api.kye") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestLookedUpKeysOutlastAReloadThatKeepsTheBackend(t *testing.T) {
	var down atomic.Bool
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		fmt.Fprint(w, `{"id":"remote"}`)
	}))
	defer backend.Close()
	lookup := func(path string) string {
		return fmt.Sprintf("lookup: {url: %q, ttl: 1h, timeout: 5s}", backend.URL+path)
	}

	f := start(t, nil, policies+lookup("/keys"), someKeys)
	f.expect("api", "remote", "200 left=1 allowed")
	down.Store(true)
	f.expect("lenient", "never-seen", "503 lookup")

	f.configure(strings.Replace(policies, "limit: 2", "limit: 10", 1) + lookup("/keys"))
	f.setKeys(someKeys)
	f.expect("api", "remote", "200 left=8 allowed")
	f.configure(policies + strings.Replace(lookup("/keys"), "ttl: 1h", "ttl: 2h", 1))
	f.expect("lenient", "remote", "200 left=1 allowed")
	f.configure(policies + lookup("/another"))
	f.expect("api", "remote", "503 lookup")
	f.configure(policies)
	f.expect("api", "remote", "401 unauthorized")
}
