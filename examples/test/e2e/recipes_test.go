//go:build !short

package e2e

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// envoyPage is the page whose recipes these tests serve.
const envoyPage = "../../../docs/envoy.md"

var base64URL = base64.RawURLEncoding.EncodeToString

func bearerFor(user string, signer ed25519.PrivateKey) string {
	claims := fmt.Appendf(nil, `{"iss":"https://login.example.com","aud":"api","sub":%q,"iat":%d}`, user, time.Now().Unix())
	signed := base64URL([]byte(`{"alg":"EdDSA"}`)) + "." + base64URL(claims)
	return "Bearer " + signed + "." + base64URL(ed25519.Sign(signer, []byte(signed)))
}

func TestTheJWTRecipeLimitsEachVerifiedUser(t *testing.T) {
	t.Parallel()
	public, signer, err := ed25519.GenerateKey(nil)
	testkit.Must(t, err)
	_, otherSigner, err := ed25519.GenerateKey(nil)
	testkit.Must(t, err)
	edits := []envoytest.Edit{
		envoytest.InsertBefore(envoytest.Filters+"/cupo", testkit.YAMLSample(t, envoyPage, "envoy.yaml: in http_filters, between cors and cupo")),
		envoytest.InsertBefore(envoytest.Routes+"/rest", testkit.YAMLSample(t, envoyPage, "envoy.yaml: in routes, ahead of the last")),
	}
	if way == module { // as docs/module.md says to change a recipe
		edits = append(edits, envoytest.Set(envoytest.Routes+"/app/typed_per_filter_config/cupo", envoytest.PolicyChoice("users", true)))
	}
	s := ownStack(t, stack.Options{
		Config: testkit.YAMLSample(t, envoyPage, "cupo.yaml"), Keys: stack.KeysYAML(keyOnItsOwn), Envoy: envoytest.Options{Edits: edits},
		Files: map[string]string{"jwks.json": fmt.Sprintf(`{"keys":[{"kty":"OKP","crv":"Ed25519","alg":"EdDSA","x":%q}]}`, base64URL(public))},
	})
	c := anonymous(t, s)
	ana := c.with("Authorization", bearerFor("ana", signer))
	ana.allows(20, "/app").wantRefusal(20)
	ana.with("X-Cupo-User", "someone else").get("/app").want(429)
	c.with("Authorization", bearerFor("bob", signer)).get("/app/x").want(200, "RateLimit-Remaining: 19").wantUpstream("X-Cupo-User: bob")

	c.with("Authorization", bearerFor("eve", otherSigner)).get("/app").want(401)
	for _, path := range []string{"/app", "/APP", "/%61pp", "/app;x", "/other"} {
		c.with("X-Cupo-User", "bob").get(path).want(401)
	}
	as(t, s, keyOnItsOwn).with("X-Cupo-User", "bob").get("/other").want(200).wantUpstream("X-Cupo-User:")
}

func TestTheRetryRecipeHidesAReplicaThatHasJustCrashedOverGRPC(t *testing.T) {
	t.Parallel()
	s := ownStack(t, stack.Options{Config: hourly, Keys: stack.KeysYAML(keyOnItsOwn), Replicas: 2, Envoy: envoytest.Options{Edits: []envoytest.Edit{
		// The recipe's second for each try is too short for a busy machine.
		envoytest.Set(envoytest.ExtAuthz+"/grpc_service/retry_policy", testkit.YAMLSample(t, envoyPage, "envoy.yaml: as retry_policy, in the cupo filter's grpc_service")),
		envoytest.Set(envoytest.ExtAuthz+"/grpc_service/retry_policy/retry_back_off/max_interval", "10s"),
		// With no health checks, Envoy never learns of the crash.
		envoytest.Remove(envoytest.Clusters + "/cupo/health_checks"),
	}}})
	s.Replicas[0].Kill()
	as(t, s, keyOnItsOwn).allows(10, "/")
}

func TestPreflightsPassWithNoKeyOnlyWhereAllowed(t *testing.T) {
	t.Parallel()
	// As under Istio, where no CORS filter answers ahead of cupo.
	s := ownStack(t, stack.Options{Config: hourly, Keys: stack.KeysYAML(keyOnItsOwn), Envoy: envoytest.Options{
		Edits: []envoytest.Edit{envoytest.Remove(envoytest.Filters + "/cors")},
	}})
	page := anonymous(t, s).with("Origin", "https://app.example.com")
	preflight := page.with("Access-Control-Request-Method", "POST")
	preflight.try(http.MethodOptions, "/").want(401)

	testkit.Must(t, s.WriteFile(stack.ConfigFile, hourly+"allow_preflight: true\n"))
	testkit.Eventually(t, "a preflight to pass", func() bool { return preflight.try(http.MethodOptions, "/").status == 200 })
	preflight.try(http.MethodOptions, "/").wantNoLimits().wantUpstream("X-Cupo-Key:")
	page.try(http.MethodOptions, "/").want(401)
	preflight.get("/").want(401)
}

func TestTheGitHubExampleGivesGitHubsLimits(t *testing.T) {
	t.Parallel()
	tokens := accountKeys(0)
	s := ownStack(t, stack.Options{Config: testkit.ReadFile(t, "../../github/cupo.yaml"), Keys: stack.KeysYAML(tokens[:]...)})
	c := anonymous(t, s)
	c.allows(60, "/repos/a/b").want(429, "X-RateLimit-Limit: 60", "X-RateLimit-Remaining: 0", "X-RateLimit-Resource: core")

	// With no trusted hops, only another peer is another client.
	for _, header := range []string{"X-Forwarded-For", "X-Real-IP", "X-Envoy-External-Address"} {
		c.with(header, freshAddress()).get("/repos/a/b").want(429)
	}
	if runtime.GOOS == "linux" { // macOS has only 127.0.0.1
		neighbour, dialer := c, net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
		neighbour.client = &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
		neighbour.get("/repos/a/b").want(200, "X-RateLimit-Remaining: 59")
	}

	for i, token := range tokens {
		c.with("Authorization", "Bearer "+token.Secret).get("/user").
			want(200, "X-RateLimit-Limit: 5000", fmt.Sprint("X-RateLimit-Remaining: ", 4999-i), "X-RateLimit-Resource: core")
	}
	c.with("Authorization", "Bearer "+tokens[0].Secret).allows(30, "/search/issues").
		want(429, "X-RateLimit-Limit: 30", "X-RateLimit-Resource: search")
	c.with("Authorization", "Bearer "+tokens[0].Secret).get("/user").want(200, "X-RateLimit-Remaining: 4996")
	c.with("Authorization", "Bearer wrong").get("/user").want(401)
}

func TestEnvoySendsNothingToDeadReplicasEvenWhenMostAreDeadOverGRPC(t *testing.T) {
	t.Parallel()
	s := ownStack(t, stack.Options{Config: hourly, Keys: stack.KeysYAML(keyOnItsOwn), Replicas: 3})
	s.Replicas[0].Kill()
	s.Replicas[1].Kill()
	testkit.Must(t, s.AwaitHealthy(1))
	c := as(t, s, keyOnItsOwn)
	c.allows(10, "/")

	s.Replicas[2].Kill()
	c.get("/").want(503).wantLogged(s, logLine{})
}
