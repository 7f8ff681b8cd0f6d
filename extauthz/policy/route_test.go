package policy_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// checkRoutes takes requests, as lines joined by " | ", and where each should end.
func checkRoutes(t *testing.T, config string, want map[string]string) {
	t.Helper()
	set := configtest.Parse(t, config)
	for text, want := range want {
		lines := strings.Split(text, " | ")
		r := set.Route(configtest.Request(lines[0], lines[1:]...))
		got := map[policy.RouteKind]string{policy.NoPolicy: "500", policy.Ambiguous: "400", policy.Preflight: "preflight"}[r.Kind]
		if r.Kind == policy.Routed {
			got = r.Policy.Name
		}
		if r.Shadow {
			got += " in shadow"
		}
		if r.ShadowAmbiguous {
			got += ", shadow 400"
		}
		configtest.Same(t, text, got, want)
	}
}

func TestTheRoutesNameComesFirstThenTheHighestMatchThenTheDefault(t *testing.T) {
	checkRoutes(t, `
default: rest
policies:
  rest: {}
  wide: {match: {paths: [/a/**]}}
  narrow: {match: {paths: [/a/b], methods: [post]}, priority: 1}
  hosted: {match: {hosts: [API.example.com, "*.eu.example.com", "[::1]"]}, priority: 2}
  gold: {match: {headers: {X-Tier: [gold, platinum], x-beta: "*"}}, priority: 3}
`, map[string]string{
		"GET /":                                  "rest",
		"GET /a/b":                               "wide",
		"POST /A/b/?x":                           "narrow",
		"post /a/b":                              "narrow",
		"POST /a/b rest":                         "rest",
		"GET / other":                            "500",
		"GET /a | host: api.Example.com.:8443":   "hosted",
		"GET / | host: a.b.eu.example.com":       "hosted",
		"GET / | host: [::1]:80":                 "hosted",
		"GET / | host: eu.example.com":           "rest",
		"GET / | host: neu.example.com":          "rest",
		"GET / | x-tier: gold":                   "rest",
		"GET / | x-tier: gold | x-beta: 1":       "gold",
		"GET / | x-tier: tin, gold | x-beta: 1":  "gold",
		"GET / | x-tier: goldfinch | x-beta: no": "rest",
	})
	checkRoutes(t, "policies: {a: {match: {paths: [/a]}}}", map[string]string{"GET /a": "a", "GET /b": "500", "GET //a": "400"})
}

func TestAPathIsRefusedOnlyIfAnotherReadingWouldChangeItsBill(t *testing.T) {
	checkRoutes(t, configtest.API+`    limits:
      - {name: all, per: key, limit: 99, window: 1m}
      - {name: paid, per: key, limit: 1, window: 1m, match: {paths: [/paid], methods: GET}}
      - {name: order, per: param:id, limit: 1, window: 1m, match: {paths: ["/orders/{id}/**"]}}
      - {name: trial, per: key, limit: 1, window: 1m, match: {paths: [/trial]}, shadow: true}
    costs: [{match: {paths: [/export]}, cost: 9, limits: [all]}]
  open: {auth: none, match: {paths: [/open/**]}}
`, map[string]string{
		"GET /free/../paid":       "400",
		"GET /free/%2e%2e/paid":   "400",
		"GET /free%2F..%2Fpaid":   "400",
		"GET /free/..;/paid":      "400",
		"GET /open/../paid":       "400",
		"GET /open/../paid open":  "400",
		"GET //paid":              "400",
		"GET /paid//":             "400",
		"GET /paid;x":             "400",
		`GET /\paid`:              "400",
		"GET /paid%2F":            "400",
		"GET /;x/paid":            "400",
		"GET //export":            "400",
		"GET /orders/1;a":         "400",
		"GET /orders/a%2Fb":       "400",
		"GET /open%2Fa":           "400",
		"POST //paid":             "api",
		"GET /orders/1/a%2Fb//c":  "api",
		"GET /projects/a%2Fb":     "api",
		"GET /PAID/":              "api",
		"GET /paid?next=//a/../b": "api",
		"GET /open/a%2Fb;c":       "open",
		"GET //trial":             "api, shadow 400",
	})
}

func TestAPathWithTooManyReadingsIsRefusedOnlyWherePathsMatter(t *testing.T) {
	line := "GET " + strings.Repeat(`/a//b;c\d%2Fe`, 4000)
	configtest.Same(t, "with paths", configtest.Parse(t, configtest.WithLimit("match: {paths: [/paid]}")).Route(configtest.Request(line)).Kind, policy.Ambiguous)
	configtest.Same(t, "without", configtest.Parse(t, configtest.WithLimit("")).Route(configtest.Request(line)).Kind, policy.Routed)
}

func TestABadPathCannotUseAShadowPolicyToGetPastAnEnforcedOne(t *testing.T) {
	checkRoutes(t, configtest.API+"  trial: {shadow: true, match: {hosts: a.example, paths: [/trial/**]}}\n  whole: {shadow: true, match: {hosts: b.example}}", map[string]string{
		"GET /trial/a | host: a.example":       "trial in shadow",
		"GET /trial/../paid | host: a.example": "400",
		"GET /trial%2Fa | host: a.example":     "400",
		"GET /trial/../paid | host: b.example": "400 in shadow",
		"GET /trial/../paid trial":             "400 in shadow",
	})
	checkRoutes(t, configtest.API+"    shadow: true\n  paid: {match: {methods: POST, paths: [/paid]}}", map[string]string{
		"GET /free/../paid":  "400 in shadow",
		"POST /free/../paid": "400",
	})
}

func TestEncodedSlashesMayBeKeptAsData(t *testing.T) {
	checkRoutes(t, configtest.WithLimit(`per: param:id, match: {paths: ["/projects/{id}"]}`)+"  named: {match: {paths: [/a%2Fb]}}\nencoded_slashes: keep", map[string]string{
		"GET /projects/a%2Fb":      "api",
		"GET /a%2fb":               "named",
		"GET /projects/a%5Cb":      "400",
		"GET /projects/a%2F..%2Fb": "400",
	})
}

func TestAMalformedHostIsRefusedWhereItsReadingsDiffer(t *testing.T) {
	checkRoutes(t, configtest.WithLimit("match: {hosts: [search.example]}")+
		"      - {name: b, per: key, limit: 1, window: 1m, shadow: true, match: {hosts: [trial.example]}}\n"+
		"  v6: {match: {hosts: ['[2001:DB8:0::1]']}}\n  dry: {shadow: true, match: {hosts: [dry.example]}}", map[string]string{
		"GET / | host: Search.example.:":            "api",
		"GET / | host: search.example:80:80":        "400",
		"GET / | host: search.example:http":         "400",
		"GET / | host: user@search.example":         "400",
		"GET / | host: %73earch.example":            "400",
		"GET / | host: a.example,search.example":    "400",
		"GET / | host: dry.example:80:80":           "400",
		"GET / | host: other.example:80:80":         "api",
		"GET / | host: trial.example:80:80":         "api, shadow 400",
		"GET / | host: [2001:db8::0001]:80":         "v6",
		"GET / | host: [2001:db8::1]:80:80":         "400",
		"GET / | host: " + strings.Repeat("a,", 99): "400",
	})
	checkRoutes(t, configtest.WithLimit("per: header:host"), map[string]string{"GET / | host: a.example:80:80": "400"})
	checkRoutes(t, configtest.WithLimit(""), map[string]string{"GET / | host: a.example:80:80": "api"})
}

func TestHEADFollowsGETUnlessThatWaivesAKeyOrAnotherMatchNamesIt(t *testing.T) {
	checkRoutes(t, configtest.API+`  reads: {match: {methods: GET, paths: [/reads, /both, /wide/reads]}, priority: 1}
  heads: {match: {methods: HEAD, paths: [/both]}}
  wide: {match: {paths: [/wide/**]}}
  open: {auth: none, match: {methods: GET, paths: [/open]}}
  trial: {shadow: true, match: {methods: GET, paths: [/trial]}}
  optional: {anonymous: guests, match: {methods: GET, paths: [/optional]}}
  guests: {auth: none}
`, map[string]string{
		"HEAD /reads":                   "reads",
		"HEAD //reads":                  "400",
		"HEAD /wide/reads":              "reads",
		"HEAD /both":                    "heads",
		"HEAD /open":                    "api",
		"HEAD /trial":                   "api",
		"HEAD /optional":                "api",
		"HEAD /optional | x-api-key: k": "optional",
	})
	checkRoutes(t, configtest.API+"    shadow: true\n  paid: {match: {methods: GET, paths: [/paid]}}", map[string]string{"HEAD /free/../paid": "400"})
}

func TestAStarInAHeadersValueIsAWildcardUnlessEscapedOrAMediaRange(t *testing.T) {
	for _, c := range []struct{ headers, fits, misses string }{
		{`user-agent: "*bot*"`, "user-agent: Mozilla/5.0 (compatible; Googlebot/2.1)", "user-agent: curl/8.5"},
		{`user-agent: curl/*`, "user-agent: curl/8.5", "user-agent: libcurl/8.5"},
		{`x-a: 'a\*'`, "x-a: a*", "x-a: ab"},
		{`accept: "*/*"`, "accept: text/html, */*", "accept: text/html"},
		{`accept: "text/*"`, "accept: text/*", "accept: text/html"},
		{`accept: application/json`, "accept: text/html, application/json;q=0.9", "accept: text/html"},
		{`cookie: "tier=g*"`, "cookie: a=1; tier=gold", "cookie: frontier=gold"},
		{`content-type: "image/*"`, "content-type: image/png", "content-type: text/html"},
		{`content-type: multipart/form-data`, "content-type: Multipart/Form-Data; boundary=x", "content-type: text/plain; multipart/form-data"},
	} {
		checkRoutes(t, configtest.API+"  fits: {match: {headers: {"+c.headers+"}}}", map[string]string{"GET / | " + c.fits: "fits", "GET / | " + c.misses: "api"})
	}
}

func TestOnlyARequestWithNoKeyAtAllIsAnonymous(t *testing.T) {
	const guests = "    anonymous: guests\n    key_from: [header:x-api-key, basic]\n  guests: {auth: none}"
	checkRoutes(t, configtest.API+guests, map[string]string{
		"GET /":                           "guests",
		"GET / api":                       "guests",
		"GET / | x-api-key: ":             "guests",
		"GET / | x-api-key: wrong":        "api",
		"GET / | authorization: Basic ??": "api",
	})
	checkRoutes(t, configtest.API+"    shadow: true\n"+guests, map[string]string{"GET /": "guests in shadow"})
}

func TestOnlyATruePreflightIsLetThroughAndOnlyIfAskedFor(t *testing.T) {
	const asks = " | origin: https://a.example | access-control-request-method: POST"
	checkRoutes(t, configtest.API, map[string]string{"OPTIONS /" + asks: "api"})
	checkRoutes(t, configtest.API+"allow_preflight: true", map[string]string{
		"OPTIONS /" + asks:                      "preflight",
		"GET /" + asks:                          "api",
		"OPTIONS / | origin: https://a.example": "api",
		"OPTIONS /a/../b" + asks:                "400",
		"OPTIONS / other" + asks:                "500",
	})
}

func TestTheKeyIsInTheFirstPlaceThatHasOne(t *testing.T) {
	basic := func(pair string) string {
		return "authorization: basic " + base64.StdEncoding.EncodeToString([]byte(pair))
	}
	for _, c := range []struct {
		keyFrom, want string
		headers       []string
	}{
		{"", "a", []string{"authorization: Bearer b", "x-api-key: a"}},
		{"", "b", []string{"authorization: bEARER  b", "x-api-key: "}},
		{"", "", []string{"authorization: Bearerb"}},
		{"", "", []string{basic("a:b")}},
		{"[bearer, header:X-Token]", "b", []string{"x-token: a", "authorization: Bearer b"}},
		{"header:X-Token", "a", []string{"x-token: a", "x-api-key: b"}},
		{"basic", "b:c", []string{basic("a:b:c")}},
		{"basic", "a", []string{basic("a:")}},
		{"", "b", []string{"authorization: Bearer\tb"}},
		{"[header:authorization, bearer]", "b", []string{"authorization: Bearer b"}},
		{"[header:authorization, bearer]", "b", []string{"authorization: b"}},
		{"[header:Authorization, basic]", "b", []string{basic("a:b")}},
		{"", "a", []string{"x-api-key: a", "x-api-key: a"}},
		{"", "a", []string{"x-api-key: a, a, a"}},
		{"", "a", []string{"x-api-key: ", "x-api-key: a"}},
		{"", "", []string{"x-api-key: ", "x-api-key: "}},
		{"", "a,b", []string{"x-api-key: a,b", "x-api-key: a,b"}},
		{"", "a,b", []string{"x-api-key: a", "x-api-key: b"}},
		{"", "b", []string{"authorization: Bearer b", "authorization: Bearer b"}},
	} {
		configtest.Same(t, c.keyFrom+" "+c.headers[0], configtest.Parse(t, configtest.API+"    key_from: "+c.keyFrom).Route(configtest.Request("GET /", c.headers...)).Secret, c.want)
	}
}
