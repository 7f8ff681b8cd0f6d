//go:build !short

package e2e

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// These tests send many spellings of a request through Envoy to real routers,
// which say which of their handlers served it. With the quota of every limited
// handler spent, none of those may be reached.

const spellingConfig = `
default: api
policies:
  api:
    algorithm: first-request
    limits:
      - {name: search, per: key, limit: 1, window: 1d, match: {hosts: [search.example.com]}}
      - {name: login, per: key, limit: 1, window: 1d, match: {methods: POST, paths: [/login]}}
      - {name: order, per: [key, "param:id"], limit: 1, window: 1d, match: {methods: GET, paths: ["/orders/{id}"]}}
      - {name: export, per: key, limit: 1, window: 1d, match: {paths: ["/exports/*.csv"]}}
  reports:
    match: {paths: [/reports/**]}
    limits: [{name: day, per: key, limit: 1, window: 1d, algorithm: first-request}]
  open:
    auth: none
    match: {hosts: [api.example.com], paths: [/open/**]}
`

// A rawRequest is sent byte for byte.
type rawRequest struct{ method, host, target string }

var (
	reportsRequests = []rawRequest{{"GET", "api.example.com", "/reports"}, {"GET", "api.example.com", "/reports/2040/may"}}
	limitedRequests = []rawRequest{
		{"GET", "search.example.com", "/find"}, {"POST", "api.example.com", "/login"}, {"GET", "api.example.com", "/orders/k42"},
		{"GET", "api.example.com", "/exports/all.csv"}, reportsRequests[0], reportsRequests[1],
	}
)

// servedBy returns the name of the handler that a request reaches, or "".
func (r rawRequest) servedBy(t *testing.T, addr, secret string) string {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	testkit.Must(t, err)
	defer conn.Close()
	testkit.Must(t, conn.SetDeadline(time.Now().Add(testkit.Timeout)))
	_, err = fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: %s\r\nX-API-Key: %s\r\nContent-Length: 0\r\n\r\n", r.method, r.target, r.host, secret)
	testkit.Must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: r.method})
	testkit.Must(t, err)
	defer response.Body.Close()
	return response.Header.Get("X-Handler")
}

// respell makes up to three changes that some server or other ignores.
func (r rawRequest) respell(random *rand.Rand) rawRequest {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	// change rewrites one of the bytes of text that are among chars.
	change := func(text, chars string, to func(string) string) string {
		var places []int
		for i := range len(text) {
			if strings.IndexByte(chars, text[i]) >= 0 {
				places = append(places, i)
			}
		}
		if len(places) == 0 {
			return text
		}
		i := places[random.IntN(len(places))]
		return text[:i] + to(text[i:i+1]) + text[i+1:]
	}
	const letters = "abcdefghijklmnopqrstuvwxyz0123456789."
	escape := func(char string) string { return fmt.Sprintf(pick("%%%02x", "%%%02X"), char) }
	absolute := false
	for range 1 + random.IntN(3) {
		switch random.IntN(10) {
		case 0:
			r.target = change(r.target, letters, escape)
		case 1:
			r.target = change(r.target, letters+"%", func(char string) string { return pick(strings.ToUpper(char), escape(char)) })
		case 2, 3:
			r.target = change(r.target, "/", func(string) string {
				return pick("//", "/%2F", "%2f", "/%2F%2f", `\`, `/\`, "/%5C", "/;x/", ";x/", "/%3Bx/", "/./", "/%2e/", "/.%2F", "/x/../", "/open/../",
					"/open/%2e%2e/", "/open%2F..%2F", "/open/..%2F", "/open/..;/", "/open//../", "/healthz/../", "/healthz%2F..%2F", "/ping/..%2F")
			})
		case 4:
			r.target += pick("/", "//", "%2F", "/.", "/x/..", ";x", "%3Bx", "?", "?a=/../open/", "#x", "%23", "%3F", "%00", "%20", "%0A", ".")
		case 5:
			r.host += pick(".", "..", ":80", ":", ":080", ":80:80", ":x", ":80.", ".:80", ",api.example.com", "@api.example.com", "%2e")
		case 6:
			r.host = change(r.host, letters, func(char string) string { return pick(strings.ToUpper(char), escape(char)) })
		case 7:
			r.host = pick("user@", "api.example.com,", "api.example.com:", "api.example.com@", ".") + r.host
		case 8:
			r.method = pick("HEAD", "HEAD", strings.ToLower(r.method), "GET", "POST", "OPTIONS")
		case 9:
			absolute = true
		}
	}
	if absolute {
		r.target, r.host = pick("http://", "HTTP://")+r.host+r.target, "api.example.com"
	}
	return r
}

// checkSpellings spends the quotas of one key, and compares it with a key that has no limits.
func checkSpellings(t *testing.T, s *stack.Stack, requests []rawRequest, spent, unlimited stack.Key) {
	limited := map[string]bool{}
	for _, r := range requests {
		handler := r.servedBy(t, s.Envoy.Addr, unlimited.Secret)
		r.servedBy(t, s.Envoy.Addr, spent.Secret)
		if limited[handler] = true; handler == "" || r.servedBy(t, s.Envoy.Addr, spent.Secret) != "" {
			t.Fatalf("%v is not served, or not limited", r)
		}
	}
	random, reached := rand.New(rand.NewPCG(11, 1)), map[rawRequest]bool{}
	const spellings = 900
	for i := range spellings {
		r := requests[i%len(requests)].respell(random)
		handler := r.servedBy(t, s.Envoy.Addr, unlimited.Secret)
		if limited[handler] {
			reached[r] = true
			if r.servedBy(t, s.Envoy.Addr, spent.Secret) != "" {
				t.Errorf("%q escapes the limit of the handler %s", r, handler)
			}
		}
		if handler != "" && handler != "open" && r.servedBy(t, s.Envoy.Addr, "") != "" {
			t.Errorf("%q reaches the handler %s with no key", r, handler)
		}
	}
	if len(reached) < spellings/10 {
		t.Errorf("only %d spellings reach a limited handler, which tests too little", len(reached))
	}
}

func TestNoSpellingOfAPathHostOrMethodEscapesItsLimit(t *testing.T) {
	t.Parallel()
	spent := key("spent", "", "")
	unlimited := key("unlimited", "", "limits: {api.search: unlimited, api.login: unlimited, api.order: unlimited, api.export: unlimited, reports.day: unlimited}")
	for router, start := range routers {
		for name, edits := range map[string][]envoytest.Edit{
			"normalizing": nil,
			"verbatim":    {envoytest.Remove(envoytest.Manager + "/normalize_path"), envoytest.Remove(envoytest.Manager + "/merge_slashes")},
		} {
			t.Run(router+"/"+name, func(t *testing.T) {
				edits = append(edits, envoytest.Remove(envoytest.Routes+"/reports"))
				checkSpellings(t, ownStack(t, stack.Options{
					Config: spellingConfig, Keys: stack.KeysYAML(spent, unlimited),
					Envoy: envoytest.Options{Upstream: start(t), NoAccessLog: true, Edits: edits},
				}), limitedRequests, spent, unlimited)
			})
		}
	}
}

func TestNoSpellingEscapesTheRouteThatNamesAPolicyInTheFilesOfInit(t *testing.T) {
	t.Parallel()
	const roomy = "api.key: unlimited, api.account: unlimited, api.writes: unlimited"
	spent, unlimited := key("spent", "", "limits: {calendar.day: 1, "+roomy+"}"), key("unlimited", "", "limits: {calendar.day: unlimited, "+roomy+"}")
	tool := ownStack(t, stack.Options{Keys: stack.KeysYAML(spent), InProcess: true, NoEnvoy: true})
	shipped := envoy.Config
	if way == module {
		shipped = envoy.ModuleConfig
	}
	stacktest.Cupo(t, tool, "", "init", "first", fmt.Sprint("--module=", way == module))
	if testkit.ReadFile(t, filepath.Join(tool.Dir, "first", "envoy.yaml")) != string(shipped) {
		t.Fatal("init wrote another envoy.yaml than the stack runs")
	}
	for router, start := range routers {
		t.Run(router, func(t *testing.T) {
			s := ownStack(t, stack.Options{
				Config: testkit.ReadFile(t, filepath.Join(tool.Dir, "first", "cupo.yaml")), Keys: stack.KeysYAML(spent, unlimited),
				Envoy: envoytest.Options{Upstream: start(t), NoAccessLog: true},
			})
			if left := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); left < testkit.Timeout {
				time.Sleep(left) // the quota is a calendar day's
			}
			checkSpellings(t, s, reportsRequests, spent, unlimited)
		})
	}
}
