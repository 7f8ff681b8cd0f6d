package deploy_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

// A gateway is the servers behind an Envoy Gateway: the API, and cupo with its one key.
type gateway struct {
	replaceAddresses map[int]string
	secret           string
}

func newGateway(t *testing.T) gateway {
	t.Helper()
	// As the sample says, `match` is for Istio alone.
	srv, secret := serveConfig(t, regexp.MustCompile(`(?m)^ *match:.*`).ReplaceAllString(jwtConfig(t), ""))
	return gateway{replaceAddresses: map[int]string{8080: startUpstream(t), 9191: srv.listen}, secret: secret}
}

// with returns the URL of an Envoy that has what Envoy Gateway makes of these resources.
func (g gateway) with(t *testing.T, resources ...string) string {
	t.Helper()
	return translate(t, resources...).start(t, g.replaceAddresses)
}

// usersPolicy is a policy that was there before cupo. The target is the rest of a targetRef.
func usersPolicy(kind, target, spec string) string {
	return fmt.Sprintf(`{apiVersion: gateway.envoyproxy.io/v1alpha1, kind: %s, metadata: {name: mine, namespace: default},
  spec: {targetRefs: [{group: gateway.networking.k8s.io, name: api, %s}], %s}}`, kind, target, spec)
}

func allowList(target, network string) string {
	return usersPolicy("SecurityPolicy", target,
		fmt.Sprintf("authorization: {defaultAction: Deny, rules: [{action: Allow, principal: {clientCIDRs: [%s]}}]}", network))
}

const (
	theGateway  = "kind: Gateway"
	theListener = "kind: Gateway, sectionName: http"
	theRoute    = "kind: HTTPRoute"
)

func TestEnvoyGatewayChecksKeysEnforcesLimitsAndDropsForgedIdentity(t *testing.T) {
	g := newGateway(t)
	url := g.with(t, allowList(theGateway, "127.0.0.0/8"), testkit.ReadFile(t, envoyGatewayFile))
	wantKeysChecked(t, url)
	for used := range 300 {
		ask(t, http.MethodGet, url, "X-API-Key", g.secret, "X-Cupo-Key", "forged", "X-Cupo-User", "forged").
			want(t, "a good key", 200, "RateLimit-Remaining", strconv.Itoa(299-used), "Saw-X-Cupo-Key", "tester", "Saw-X-Cupo-User", "")
	}
	ask(t, http.MethodGet, url, "X-API-Key", g.secret).want(t, "a spent key", 429)
	ask(t, http.MethodGet, url+"/healthz", "X-Cupo-Key", "forged").want(t, "an unchecked route", 200, "Saw-X-Cupo-Key", "")
}

func TestAttachingToEnvoyGatewayKeepsTheUsersAllowList(t *testing.T) {
	attach := testkit.ReadFile(t, envoyGatewayFile)
	for _, target := range []string{theGateway, theListener, theRoute} {
		g, others := newGateway(t), allowList(target, "192.0.2.0/24")
		ask(t, http.MethodGet, g.with(t, others), "X-API-Key", g.secret).want(t, target+", before", 403)
		ask(t, http.MethodGet, g.with(t, others, attach), "X-API-Key", g.secret).want(t, target+", after", 403)
	}

	g := newGateway(t)
	unmerged := strings.Replace(attach, "mergeType: StrategicMerge", "", 1)
	ask(t, http.MethodGet, g.with(t, allowList(theGateway, "192.0.2.0/24"), unmerged), "X-API-Key", g.secret).
		want(t, "without mergeType, which shows that it is what keeps the list", 200)
}

func TestAttachingToEnvoyGatewayKeepsTheUsersOwnAuthorizationServer(t *testing.T) {
	g := newGateway(t)
	// Another cupo, with other keys, plays a server that refuses this caller.
	theirs, _ := serveConfig(t, jwtConfig(t))
	g.replaceAddresses[9000] = theirs.listen
	for protocol, status := range map[string]int{"grpc": 401, "http": 500} {
		own := usersPolicy("SecurityPolicy", theGateway, "extAuth: {"+protocol+": {backendRefs: [{name: authz, port: 9000}]}}")
		ask(t, http.MethodGet, g.with(t, own, testkit.ReadFile(t, envoyGatewayFile)), "X-API-Key", g.secret).want(t, protocol, status)
	}
}

func TestBrowsersCanReadEnvoyGatewaysRefusalsUnderEitherCORSPolicy(t *testing.T) {
	g, attach := newGateway(t), testkit.ReadFile(t, envoyGatewayFile)
	uncommented := regexp.MustCompile(`(?m)^  # (cors:|  )`).ReplaceAllString(attach, "  $1")
	own := usersPolicy("SecurityPolicy", theGateway, `cors: {allowOrigins: ["https://mine.example.com"]}`)
	for origin, url := range map[string]string{
		"https://app.example.com":  g.with(t, uncommented),
		"https://mine.example.com": g.with(t, own, attach),
	} {
		ask(t, http.MethodOptions, url, "Origin", origin, "Access-Control-Request-Method", "GET").want(t, "a preflight", 200)
		ask(t, http.MethodGet, url, "Origin", origin).want(t, "no key", 401, "Access-Control-Allow-Origin", origin)
	}
}

func TestAttachingToEnvoyGatewayKeepsTheUsersClientTrafficPolicy(t *testing.T) {
	g := newGateway(t)
	own := usersPolicy("ClientTrafficPolicy", theGateway, "headers: {earlyRequestHeaders: {remove: [x-admin]}}")
	ask(t, http.MethodGet, g.with(t, own, testkit.ReadFile(t, envoyGatewayFile)), "X-API-Key", g.secret, "X-Admin", "1", "X-Cupo-Key", "forged").
		want(t, "a good key", 200, "Saw-X-Admin", "", "Saw-X-Cupo-Key", "tester")
}

func TestAListenersOwnClientTrafficPolicyLetsNoClientPassAsAnotherKey(t *testing.T) {
	g, attach := newGateway(t), testkit.ReadFile(t, envoyGatewayFile)
	const own = "timeout: {http: {idleTimeout: 5m}}"
	forged := []string{"X-API-Key", g.secret}
	for _, name := range []string{"Key", "Account", "Plan", "Policy", "Verdict"} {
		forged = append(forged, "X-Cupo-"+name, "forged")
	}

	// It replaces ours, but cupo overwrites or removes its own headers.
	got := ask(t, http.MethodGet, g.with(t, usersPolicy("ClientTrafficPolicy", theListener, own), attach), forged...)
	got.want(t, "a checked route", 200, "Saw-X-Cupo-Key", "tester")
	if strings.Contains(fmt.Sprint(got.header), "forged") {
		t.Errorf("the API saw a forged header: %v", got.header)
	}

	// With our `headers` copied into it, the routes that cupo never sees are covered too.
	var ours struct{ Headers json.RawMessage }
	testkit.Must(t, json.Unmarshal(envoyGatewayCRDs(t).wantValid(t, envoyGatewayFile)["ClientTrafficPolicy"], &ours))
	url := g.with(t, usersPolicy("ClientTrafficPolicy", theListener, own+", headers: "+string(ours.Headers)), attach)
	ask(t, http.MethodGet, url+"/healthz", forged...).want(t, "an unchecked route", 200, "Saw-X-Cupo-Key", "")
}

func TestEachClientBehindALoadBalancerHasACounterWhateverClientIPDetectionSays(t *testing.T) {
	// Envoy would write its own address in place of a peer's 127.0.0.1.
	balancer := &http.Client{Transport: &http.Transport{
		DialContext: (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).DialContext,
	}}
	defer balancer.CloseIdleConnections()
	for _, detection := range []string{
		"xForwardedFor: {numTrustedHops: 1}",
		"xForwardedFor: {numTrustedHops: 1, disableXForwardedForAppend: true}",
		"customHeader: {name: x-real-ip}",
	} {
		srv, secret := serveConfig(t, `{default: api, trusted_proxies: [127.0.0.2/32],
  policies: {api: {algorithm: sliding, limits: [{name: ip, per: ip, limit: 1, window: 1h}]}}}`)
		g := gateway{replaceAddresses: map[int]string{8080: startUpstream(t), 9191: srv.listen}}
		url := g.with(t, usersPolicy("ClientTrafficPolicy", theGateway, "clientIPDetection: {"+detection+"}"), testkit.ReadFile(t, envoyGatewayFile))
		from := func(forwardedFor string) reply {
			return askWith(t, balancer, http.MethodGet, url, "X-API-Key", secret, "X-Forwarded-For", forwardedFor)
		}
		from("192.0.2.1").want(t, detection+", one client", 200)
		from("192.0.2.2").want(t, detection+", another", 200)
		from("203.0.113.9, 192.0.2.1").want(t, detection+", the first with an entry of its own", 429)
	}
}

func TestEnvoyGatewaysJWTRecipeGivesEachUserACounter(t *testing.T) {
	const file = shipped + "envoy-gateway/jwt.yaml"
	envoyGatewayCRDs(t).wantValid(t, file)
	login := httptest.NewServer(serveJWKS)
	defer login.Close()
	recipe := regexp.MustCompile(`uri: "[^"]*"`).ReplaceAllString(testkit.ReadFile(t, file), `uri: "`+login.URL+`"`)

	g, attach := newGateway(t), testkit.ReadFile(t, envoyGatewayFile)
	g.replaceAddresses[login.Listener.Addr().(*net.TCPAddr).Port] = login.Listener.Addr().String()
	wantACounterForEachUser(t, g.with(t, attach, recipe), g.secret)
	ask(t, http.MethodGet, g.with(t, allowList(theGateway, "192.0.2.0/24"), attach, recipe)+"/app", "Authorization", bearerFor(t, "bob", signingKey)).
		want(t, "a user outside the allow-list", 403)
}
