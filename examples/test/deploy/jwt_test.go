package deploy_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

const signingKey = "what the login service signs with"

// serveJWKS stands in for the login service's list of keys.
var serveJWKS = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintf(w, `{"keys": [{"kty": "oct", "alg": "HS256", "k": %q}]}`, base64.RawURLEncoding.EncodeToString([]byte(signingKey)))
})

func bearerFor(t *testing.T, user, key string) string {
	t.Helper()
	claims := jwt.RegisteredClaims{Issuer: "https://login.example.com", Audience: []string{"api"}, Subject: user}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(key))
	testkit.Must(t, err)
	return "Bearer " + token
}

// jwtConfig is the cupo.yaml that docs/kubernetes.md gives for both JWT recipes.
func jwtConfig(t *testing.T) string {
	t.Helper()
	return testkit.YAMLSample(t, checkout+"/docs/kubernetes.md", "cupo.yaml")
}

// serveConfig runs cupo on a cupo.yaml and a memcached, and returns the secret of its key "tester".
func serveConfig(t *testing.T, config string) (_ *server, secret string) {
	t.Helper()
	box := sandbox{root: t.TempDir(), args: []string{"serve", "--memcached=cache:11211", "--memcached-timeout=30s", "--config=cupo.yaml", "--keys=keys.yaml"}}
	testkit.WriteFile(t, filepath.Join(box.root, "cupo.yaml"), config)
	secret = addKey(t, filepath.Join(box.root, "keys.yaml"), "tester")
	return box.serve(t), secret
}

// wantACounterForEachUser checks a JWT recipe that allows each user of /app 20 requests.
func wantACounterForEachUser(t *testing.T, url, secret string) {
	t.Helper()
	as := func(user, key string) reply {
		return ask(t, http.MethodGet, url+"/app/x", "Authorization", bearerFor(t, user, key), "X-Cupo-User", "forged")
	}
	for range 20 {
		as("ana", signingKey).want(t, "ana", 200, "Saw-X-Cupo-User", "ana")
	}
	as("ana", signingKey).want(t, "ana, over her limit", 429)
	as("bob", signingKey).want(t, "bob", 200, "Saw-X-Cupo-User", "bob", "RateLimit-Remaining", "19")
	as("eve", "some other key").want(t, "a forged token", 401)
	ask(t, http.MethodGet, url+"/app/x", "X-Cupo-User", "bob").want(t, "no token", 401)
	ask(t, http.MethodGet, url+"/orders", "Authorization", bearerFor(t, "bob", signingKey)).want(t, "a token where a key is due", 401)
	ask(t, http.MethodGet, url+"/orders", "Authorization", "Bearer "+secret).want(t, "a bearer key", 200, "Saw-X-Cupo-Key", "tester")
}
