package admin

import (
	"cmp"
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

var routes = map[action][]string{
	probe:  {"GET /metrics", "GET /healthz", "HEAD /readyz"},
	read:   {"GET /", "GET /status.js", "GET /api/status", "GET /api/top", "GET /api/usage?key=cron", "GET /debug/pprof/heap"},
	change: {"POST /api/reset?key=cron", "POST /api/block?key=cron", "POST /api/unblock?key=cron"},
}

// ask hands a request to a handler that believes that it listens on addr. No socket is opened.
func ask(t *testing.T, addr, serverToken, route string, headers ...string) *httptest.ResponseRecorder {
	r := newReplica(t, nil)
	r.Addr, r.Token, r.Pprof = net.TCPAddrFromAddrPort(netip.MustParseAddrPort(addr)), serverToken, true
	method, path, _ := strings.Cut(route, " ")
	request := httptest.NewRequest(method, path, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host, request.RemoteAddr = cmp.Or(request.Header.Get("Host"), "127.0.0.1:9192"), "127.0.0.1:50000"
	reply := httptest.NewRecorder()
	New(r.Options).ServeHTTP(reply, request)
	return reply
}

func TestWhoMayDoWhat(t *testing.T) {
	const (
		loopback, everywhere = "127.0.0.1:9192", "0.0.0.0:9192"
		bearer               = "Authorization: Bearer " + token
		password             = "Authorization: Basic bWU6dGhlLXRva2Vu" // me:the-token
	)
	for _, c := range []struct {
		name, addr, token string
		headers           []string
		want              [3]int // for a probe, a read and a change
	}{
		{"loopback", loopback, token, nil, [3]int{200, 200, 401}},
		{"IPv6 loopback", "[::1]:9192", token, []string{"Host: [::1]:9192"}, [3]int{200, 200, 401}},
		{"a tunnel", loopback, token, []string{"Host: LocalHost:8000"}, [3]int{200, 200, 401}},
		{"the token", loopback, token, []string{"Authorization: bearer  " + token}, [3]int{200, 200, 200}},
		{"a wrong token", loopback, token, []string{bearer + "x"}, [3]int{200, 401, 401}},
		{"no token is set", loopback, "", []string{bearer}, [3]int{200, 200, 403}},
		{"no token is set, and an empty one is sent", loopback, "", []string{"Authorization: Bearer "}, [3]int{200, 200, 403}},

		{"every address, even from loopback", everywhere, token, nil, [3]int{200, 401, 401}},
		{"every IPv6 address", "[::]:9192", token, nil, [3]int{200, 401, 401}},
		{"one other address", "192.0.2.1:9192", token, []string{"Host: cupo.test"}, [3]int{200, 401, 401}},
		{"every address, with the token", everywhere, token, []string{bearer, "Host: cupo.test"}, [3]int{200, 200, 200}},
		{"every address, with a password", everywhere, token, []string{password}, [3]int{200, 200, 401}},
		{"every address, and no token is set", everywhere, "", []string{"Authorization: Basic Og=="}, [3]int{200, 403, 403}},

		{"a rebound name", loopback, token, []string{"Host: rebound.test:9192"}, [3]int{403, 403, 403}},
		{"a name that begins like ours", loopback, "", []string{"Host: 127.0.0.1.rebound.test"}, [3]int{403, 403, 403}},
		{"a proxy's name, with the token", loopback, token, []string{"Host: cupo.test", bearer}, [3]int{200, 200, 200}},
		{"another site", loopback, token, []string{bearer, "Sec-Fetch-Site: cross-site"}, [3]int{403, 403, 403}},
		{"another port", loopback, token, []string{bearer, "Sec-Fetch-Site: same-site"}, [3]int{403, 403, 403}},
		{"another site's frame", loopback, token, []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: iframe"}, [3]int{403, 403, 403}},
		{"another origin", everywhere, token, []string{password, "Origin: http://other.test"}, [3]int{403, 403, 403}},
		{"a sandboxed page", loopback, token, []string{"Origin: null"}, [3]int{403, 403, 403}},
		{"our own origin", loopback, token, []string{bearer, "Origin: http://127.0.0.1:9192"}, [3]int{200, 200, 200}},
	} {
		for a, routes := range routes {
			for _, route := range routes {
				if got := ask(t, c.addr, c.token, route, c.headers...); got.Code != c.want[a] {
					t.Errorf("%s: %s gives %d, want %d", c.name, route, got.Code, c.want[a])
				}
			}
		}
	}
}

func TestALinkFromAnotherSiteOpensThePageAndNothingElse(t *testing.T) {
	for route, want := range map[string]int{"GET /": 200, "GET /api/top": 403, "POST /api/block?key=cron": 403} {
		if got := ask(t, "127.0.0.1:9192", token, route, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"); got.Code != want {
			t.Errorf("%s gives %d, want %d", route, got.Code, want)
		}
	}
}

func TestAGetChangesNothing(t *testing.T) {
	if got := ask(t, "127.0.0.1:9192", token, "GET /api/block?key=cron", "Authorization: Bearer "+token); got.Code != 405 {
		t.Errorf("status %d", got.Code)
	}
}

func TestABrowserIsAskedForThePasswordOnlyToRead(t *testing.T) {
	for route, want := range map[string]bool{"GET /": true, "POST /api/block?key=cron": false} {
		challenges := ask(t, "0.0.0.0:9192", token, route).Header().Values("WWW-Authenticate")
		if got := slices.ContainsFunc(challenges, func(c string) bool { return strings.HasPrefix(c, "Basic ") }); got != want {
			t.Errorf("%s gives %q", route, challenges)
		}
	}
}

func TestATokenFileIsReadAsPeopleSaveIt(t *testing.T) {
	for text, want := range map[string]string{
		"abc": "abc", "abc\n": "abc", "\ufeff abc \r\n": "abc", "two words\n": "two words",
		"": "", "\n": "", "abc\ndef\n": "", "\xff\xfea\x00": "", strings.Repeat("a", 8<<10+1): "",
	} {
		path := filepath.Join(t.TempDir(), "admin.token")
		testkit.Must(t, os.WriteFile(path, []byte(text), 0o600))
		if got, err := ReadToken(path); got != want || (err != nil) != (want == "") {
			t.Errorf("%.20q gives %q, %v", text, got, err)
		}
	}
}
