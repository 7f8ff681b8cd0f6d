package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/config"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

func acmeKey(id string) *keys.Key {
	return &keys.Key{ID: id, Account: "acme", KeySubject: keys.Subject(id), AccountSubject: keys.AccountSubject("acme")}
}

func chargesOf(set *config.Config, req *check.Request, key *keys.Key) *policy.Charges {
	b := new(policy.Charges)
	if r := set.Route(req); r.Kind == policy.Routed {
		r.Charge(b, req, key, new(counters.Controls))
	}
	return b
}

// summary is "name cost/limit" for each charge, with any burst after a +.
func summary(b *policy.Charges) string {
	var items []string
	for i, c := range b.List {
		items = append(items, strings.TrimSuffix(fmt.Sprintf("%s %d/%d+%d", b.Limits[i].Name, c.Cost, c.Limit, c.Burst), "+0"))
	}
	for _, l := range b.Forbidden {
		items = append(items, l.Name+" forbidden")
	}
	return strings.Join(items, ", ")
}

func TestEachLimitTakesTheFirstCostThatFits(t *testing.T) {
	set := configtest.Parse(t, configtest.Everything)
	for line, want := range map[string]string{
		"GET /":          "key 1/300, account 1/600, day 1/100000",
		"POST /export":   "key 1/300, account 1/600, writes 1/60, day 10/100000",
		"GET /quota":     "key 0/300, account 0/600, day 0/100000",
		"GET /search":    "key 1/300, account 1/600, search 1/10+50, day 1/100000",
		"GET /orders/42": "key 1/300, account 1/600, order 1/5, day 1/100000",
	} {
		configtest.Same(t, line, summary(chargesOf(set, configtest.Request(line, "x-api-key: k"), acmeKey("k"))), want)
	}
	set = configtest.Parse(t, configtest.WithLimit("")+"    costs: [{match: {methods: POST}, cost: 2}, {match: {paths: [/a]}, cost: 3}]")
	configtest.Same(t, "both fit", summary(chargesOf(set, configtest.Request("POST /a"), acmeKey("k"))), "a 2/5")
}

func TestHEADCountsAsGETAndCostsNoLessUnlessAnEntryNamesIt(t *testing.T) {
	set := configtest.Parse(t, configtest.WithLimit("match: {methods: GET}")+`    costs:
      - {match: {methods: GET, paths: [/export, /named]}, cost: 4}
      - {match: {methods: GET, paths: [/free]}, cost: 0}
      - {match: {methods: HEAD, paths: [/named]}, cost: 0}`)
	for line, want := range map[string]string{
		"HEAD /": "a 1/5", "HEAD /export": "a 4/5", "GET /free": "a 0/5", "HEAD /free": "a 1/5", "HEAD /named": "a 0/5", "OPTIONS /": "",
	} {
		configtest.Same(t, line, summary(chargesOf(set, configtest.Request(line), acmeKey("k"))), want)
	}
}

func TestTheNumberInForceIsTheOverridesKeysAccountsPlansOrPolicys(t *testing.T) {
	set := configtest.Parse(t, configtest.WithLimit("per: [key, ip], overrides: {10.0.0.0/8: 1}")+"plans: {pro: {api.a: 4}}")
	key := acmeKey("k")
	inForce := func(source string) string {
		return summary(chargesOf(set, configtest.Request("GET /", "source: "+source), key))
	}
	key.Plan = "unknown"
	configtest.Same(t, "policy", inForce("192.0.2.1"), "a 1/5")
	key.Plan = "pro"
	configtest.Same(t, "plan", inForce("192.0.2.1"), "a 1/4")
	key.AccountLimits = keys.Limits{"api.a": {Limit: 3}}
	configtest.Same(t, "account", inForce("192.0.2.1"), "a 1/3")
	key.Limits = keys.Limits{"api.a": {Limit: 2}}
	configtest.Same(t, "key", inForce("192.0.2.1"), "a 1/2")
	configtest.Same(t, "override", inForce("10.1.2.3"), "a 1/1")
}

func TestOnlyAKeyWithNoAccountOverridesAnAccountLimit(t *testing.T) {
	set, key := configtest.Parse(t, configtest.WithLimit("per: account")), acmeKey("k")
	key.Limits = keys.Limits{"api.a": {Limit: 99}}
	configtest.Same(t, "member", summary(chargesOf(set, configtest.Request("GET /"), key)), "a 1/5")
	key.Account = ""
	configtest.Same(t, "solo", summary(chargesOf(set, configtest.Request("GET /"), key)), "a 1/99")
}

func TestWhatAnOverrideMakesOfALimit(t *testing.T) {
	for _, c := range []struct {
		limit string
		quota keys.Quota
		want  string
	}{
		{"", keys.Quota{Unlimited: true}, ""},
		{"", keys.Quota{}, "a forbidden"},
		{"", keys.Quota{Limit: 1}, "a forbidden"},
		{"", keys.Quota{Limit: 9, Burst: 1}, "a 2/9"},
		{"algorithm: bucket", keys.Quota{Limit: 9}, "a 2/9+9"},
		{"algorithm: bucket, burst: 50", keys.Quota{Limit: 9}, "a 2/9+50"},
		{"algorithm: bucket, burst: 50", keys.Quota{Limit: 9, Burst: 7}, "a 2/9+7"},
		{"algorithm: bucket, burst: 50", keys.Quota{}, "a forbidden"},
	} {
		key := acmeKey("k")
		key.Limits = keys.Limits{"api.a": c.quota}
		configtest.Same(t, c.limit+" "+c.quota.String(), summary(chargesOf(configtest.Parse(t, configtest.WithLimit(c.limit)+"    costs: [{cost: 2}]"), configtest.Request("GET /"), key)), c.want)
	}
}

func TestRaisingAKeysRateKeepsItsPlansBurst(t *testing.T) {
	key := acmeKey("k")
	key.Plan, key.Limits = "pro", keys.Limits{"api.a": {Limit: 200}}
	set := configtest.Parse(t, configtest.WithLimit("algorithm: bucket, burst: 50")+"plans: {pro: {api.a: {limit: 100, burst: 500}}}")
	configtest.Same(t, "charge", summary(chargesOf(set, configtest.Request("GET /"), key)), "a 1/200+500")
}

func TestOverridesTakeTheNarrowestNetworkOrTheExactValue(t *testing.T) {
	const networks = "per: ip, overrides: {10.0.0.0/8: 8, 10.1.2.3: 0, 10.1.0.9/16: unlimited, 2001:db8::/32: 32}"
	const wildcards = "per: header:x-user, overrides: {'*': 1, test-*: 2, test-big-*: 3, test-big-2: 4}"
	for _, c := range []struct{ limit, line, header, want string }{
		{networks, "GET /", "source: 10.9.9.9", "a 1/8"},
		{networks, "GET /", "source: 10.1.9.9", ""},
		{networks, "GET /", "source: ::ffff:10.1.2.3", "a forbidden"},
		{networks, "GET /", "source: 2001:DB8::1", "a 1/32"},
		{networks, "GET /", "source: ", "a 1/5"},
		{"per: header:X-User, overrides: {007: 7}", "GET /", "x-user: 007", "a 1/7"},
		{"per: header:X-User, overrides: {007: 7}", "GET /", "x-user: 7", "a 1/5"},
		{"per: header:host, overrides: {A.example: 4}", "GET /", "host: a.example:80", "a 1/4"},
		{"per: [key, method], overrides: {post: 2}", "POST /", "", "a 1/2"},
		{networks, "GET /", "source: 64:ff9b::10.9.9.9", "a 1/8"},
		{"per: ip, overrides: {'64:ff9b::/96': 9}", "GET /", "source: 64:ff9b::10.9.9.9", "a 1/9"},
		{"per: method, overrides: {GET: 2}", "HEAD /", "", "a 1/2"},
		{"per: method, overrides: {GET: 9}", "HEAD /", "", "a 1/5"},
		{wildcards, "GET /", "x-user: test-1", "a 1/2"},
		{wildcards, "GET /", "x-user: test-big-1", "a 1/3"},
		{wildcards, "GET /", "x-user: test-big-2", "a 1/4"},
		{wildcards, "GET /", "x-user: other", "a 1/1"},
		{wildcards, "GET /", "", "a 1/5"},
		{"per: header:host, overrides: {'*.A.example': 4}", "GET /", "host: b.a.example:80", "a 1/4"},
		{"per: param:id, match: {paths: ['/{id}']}, overrides: {Añ*: 3}", "GET /a%C3%B1o", "", "a 1/3"},
		{"per: param:id, match: {paths: ['/{id}']}, overrides: {Año: 3}", "GET /a%C3%B1o", "", "a 1/3"},
	} {
		configtest.Same(t, c.limit+" "+c.header, summary(chargesOf(configtest.Parse(t, configtest.WithLimit(c.limit)), configtest.Request(c.line, c.header), acmeKey("k"))), c.want)
	}
}

// checkCounters takes groups of requests, as for checkRoutes. Those of a group
// must share a counter, and no two groups may.
func checkCounters(t *testing.T, config string, groups ...[]string) {
	t.Helper()
	set, owners := configtest.Parse(t, config), map[counters.Subject]int{}
	for i, group := range groups {
		for j, text := range group {
			lines := strings.Split(text, " | ")
			subject := chargesOf(set, configtest.Request(lines[0], lines[1:]...), acmeKey("k")).List[0].Subject
			if owner, seen := owners[subject]; seen != (j > 0) || seen && owner != i {
				t.Errorf("%.80s: not on the counter of group %d alone", text, i)
			}
			owners[subject] = i
		}
	}
}

func TestAnAddressIsCountedAsItsIPv4OrItsIPv6Network(t *testing.T) {
	checkCounters(t, configtest.WithLimit("per: ip"),
		[]string{"GET / | source: 1.2.3.4", "GET / | source: ::ffff:1.2.3.4", "GET / | source: 1.2.3.4 | x-forwarded-for: 9.9.9.9,1.2.3.4"},
		[]string{"GET / | source: 1.2.3.5"},
		[]string{"GET / | source: 2001:db8:0:1::1", "GET / | source: 2001:db8:0:1:ffff::2%eth0"},
		[]string{"GET / | source: 2001:db8:0:2::1"},
		[]string{"GET / | source: ", "GET / | source: nonsense"})
}

func TestBehindProxiesTheClientIsTheEntryThatTheOutermostAdded(t *testing.T) {
	const via = "GET / | source: 10.0.0.2 | x-forwarded-for: "
	checkCounters(t, configtest.WithLimit("per: ip")+"trusted_hops: 2",
		[]string{via + "1.2.3.4,10.0.0.1,10.0.0.2", via + "6.6.6.6, 1.2.3.4:5678, 10.0.0.1,10.0.0.2", via + "7.7.7.7 | x-forwarded-for: 1.2.3.4,10.0.0.1,10.0.0.2"},
		[]string{via + "[2001:db8::1]:443,10.0.0.1,10.0.0.2", via + "2001:db8::2,10.0.0.1,10.0.0.2"},
		[]string{"GET / | source: 10.0.0.2", via + "6.6.6.6,10.0.0.2", via + "unknown,10.0.0.1,10.0.0.2"})
}

func TestAnIPv4ClientBehindATranslatorOrTunnelIsCountedAsItself(t *testing.T) {
	from := func(addresses ...string) (requests []string) {
		for _, addr := range addresses {
			requests = append(requests, "GET / | source: "+addr)
		}
		return requests
	}
	checkCounters(t, configtest.WithLimit("per: ip"),
		from("192.0.2.45", "64:ff9b::192.0.2.45", "::ffff:0:192.0.2.45", "::192.0.2.45", "2002:c000:22d:7::1", "2001:0:4136:e378:8000:63bf:3fff:fdd2"),
		from("64:ff9b::192.0.2.46"), from("64:ff9b:1::192.0.2.45"), from("64:ff9b:1::192.0.2.46"))
	checkCounters(t, configtest.WithLimit("per: ip, overrides: {'2001:db8::7': 50, '2001:db8::/120': 9, '2001:db8::/48': 2}"),
		from("2001:db8::7"), from("2001:db8::8", "2001:db8::9"), from("2001:db8::1:1", "2001:db8::2:2"))
}

func TestTheClientIsFoundWhetherOrNotEnvoyAppendedItsPeer(t *testing.T) {
	const via = "GET / | source: 10.0.0.2 | x-forwarded-for: "
	for _, trust := range []string{"trusted_hops: 1", "trusted_proxies: [10.0.0.0/8, 127.0.0.1]"} {
		v4 := []string{
			"GET / | source: 1.2.3.4",
			"GET / | source:  | x-forwarded-for: 6.6.6.6, 1.2.3.4",
			"GET / | source: 127.0.0.1 | x-forwarded-for: 6.6.6.6, 1.2.3.4,172.17.0.9",
		}
		for _, form := range []string{"1.2.3.4", "1.2.3.4:5678", `"1.2.3.4:80"`, "::FFFF:1.2.3.4", "[::ffff:102:304]:80", "1.2.3.4 ,"} {
			v4 = append(v4, via+form, via+"6.6.6.6, "+form, via+"6.6.6.6, "+form+",10.0.0.2")
		}
		var v6 []string
		for _, form := range []string{"2001:DB8::1", "[2001:db8::1]", `"[2001:db8::1]:443"`, "2001:db8::1%eth0", "2001:db8::1:50000", "2001:db8:0:0:0:0:0:1:443"} {
			v6 = append(v6, via+"6.6.6.6, "+form, via+form+",10.0.0.2")
		}
		checkCounters(t, configtest.WithLimit("per: ip")+trust, v4, v6, []string{"GET / | source: 10.0.0.2", via + "6.6.6.6, unknown"})
	}
}

func TestTrustedProxiesMayBeAnyNumberAndNoOtherPeerIsBelieved(t *testing.T) {
	checkCounters(t, configtest.WithLimit("per: ip")+"trusted_proxies: [10.0.0.0/8, 'fd00::/8']",
		[]string{
			"GET / | source: 1.2.3.4 | x-forwarded-for: 6.6.6.6,1.2.3.4",
			"GET / | source: 10.0.0.2 | x-forwarded-for: 6.6.6.6, 10.0.0.9, 1.2.3.4, fd00::1, 10.0.0.1,10.0.0.2",
		},
		[]string{"GET / | source: 10.0.0.2 | x-forwarded-for: 10.0.0.7,10.0.0.2", "GET / | source: 10.0.0.7"})
}

func TestRequestsThatLackASubjectShareACounter(t *testing.T) {
	checkCounters(t, configtest.WithLimit("per: header:X-User"),
		[]string{"GET /", "GET / | x-user: "},
		[]string{"GET / | x-user: a b,c", "POST /other | x-user: a b,c", "GET / | x-user: a b,c | x-user: a b,c"},
		[]string{"GET / | x-user: " + strings.Repeat("a", 255)},
		[]string{"GET / | x-user: " + strings.Repeat("a", 256)})
	checkCounters(t, configtest.WithLimit("per: param:id")+`    match: {paths: ["/orders/{id}/**", /other/**]}`,
		[]string{"GET /other/1", "GET /other/2"},
		[]string{"GET /orders/a", "GET /ORDERS/%41/items"},
		[]string{"GET /orders/b"})
}

func TestMethodGlobalAndCompoundSubjects(t *testing.T) {
	checkCounters(t, configtest.WithLimit("per: method"), []string{"GET /a", "get /b"}, []string{"POST /a"})
	checkCounters(t, configtest.WithLimit("per: header:Host"), []string{"GET / | host: a.example", "GET / | host: A.example.:443"}, []string{"GET / | host: b.example"})
	checkCounters(t, configtest.WithLimit("per: global"), []string{"GET /a", "POST /b | source: 1.2.3.4"})
	checkCounters(t, configtest.WithLimit("per: [header:a, header:b]"),
		[]string{"GET / | a: 1 | b: 2"}, []string{"GET / | a: 2 | b: 1"}, []string{"GET / | a: 12"}, []string{"GET / | b: 12"})

	subject := func(per string) counters.Subject {
		return chargesOf(configtest.Parse(t, configtest.WithLimit("per: "+per)), configtest.Request("GET /", "a: 1", "b: 2"), acmeKey("k")).List[0].Subject
	}
	if subject("[header:b, ip, account, header:a]") != subject("[Account, header:A, header:b, IP, ip]") {
		t.Error("the order or spelling of per changed the counter")
	}
}

func TestCountersShareTheAccountsItemOnlyIfThePolicyLimitsTheAccount(t *testing.T) {
	key := acmeKey("k")
	owners := func(pers ...string) (got []string) {
		config := configtest.API + "    limits:\n"
		for i, per := range pers {
			config += fmt.Sprintf("      - {name: n%d, window: 1m, limit: 5, per: %s}\n", i, per)
		}
		for _, c := range chargesOf(configtest.Parse(t, config), configtest.Request("GET /"), key).List {
			owner := slices.Index([]counters.Subject{key.KeySubject, key.AccountSubject, c.Subject}, c.Owner)
			got = append(got, fmt.Sprint([]string{"key", "account", "own"}[owner], c.Breadth))
		}
		return got
	}
	pers := []string{"key", "[ip, key]", "[account, method]", "ip", "[method, ip]", "global"}
	configtest.Same(t, "without", owners(pers...), []string{"key0", "key0", "account2", "own1", "own1", "own3"})
	configtest.Same(t, "with one that does not apply", owners(append(pers, "account, shadow: true, match: {methods: POST}")...),
		[]string{"account2", "account2", "account2", "own1", "own1", "own3"})
}

func TestAResetCoversTheKeysCountersAndAnAccountsCoversItsKeys(t *testing.T) {
	set := configtest.Parse(t, configtest.WithLimit("")+"      - {name: b, per: account, limit: 5, window: 1m}\n      - {name: c, per: ip, limit: 5, window: 1m}")
	solo := &keys.Key{ID: "k", KeySubject: keys.Subject("k"), AccountSubject: counters.Bounded("key-account", "k")}
	for _, c := range []struct {
		key   *keys.Key
		reset counters.Subject
		want  string
	}{{acmeKey("k"), keys.Subject("k"), "a"}, {acmeKey("k"), keys.AccountSubject("acme"), "ab"}, {solo, keys.Subject("k"), "ab"}, {solo, keys.AccountSubject("k"), ""}} {
		limiter := counters.New(counters.Options{})
		testkit.Must(t, limiter.Reset(t.Context(), c.reset, time.Hour))
		var b policy.Charges
		req := configtest.Request("GET /")
		route := set.Route(req)
		route.Charge(&b, req, c.key, limiter.Controls())
		limiter.Close()
		got := ""
		for i, charge := range b.List {
			if charge.Reset != 0 {
				got += b.Limits[i].Name
			}
		}
		configtest.Same(t, "limits reset", got, c.want)
	}
}

func TestUsageReadsTheCountersThatRequestsCharge(t *testing.T) {
	set, key := configtest.Parse(t, configtest.Everything), acmeKey("k")
	key.Plan = "pro"
	usage := set.Usage(key, new(counters.Controls))
	configtest.Same(t, "key", summary(usage), "key 0/3000, account 0/6000, writes 0/60, search 0/100+500, day 0/100000")
	configtest.Same(t, "account", summary(set.AccountUsage(key, new(counters.Controls))), "account 0/6000, day 0/100000")
	for i, charge := range chargesOf(set, configtest.Request("POST /search", "x-api-key: k"), key).List {
		if charge.Cost = 0; charge != usage.List[i] {
			t.Errorf("usage reads another counter for %s", usage.Limits[i].Name)
		}
	}
	key.Policies = []string{"login"}
	configtest.Same(t, "kept to another policy", summary(set.Usage(key, new(counters.Controls))), "")
}
