package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

func acmeKey(id string) *keys.Key {
	return &keys.Key{ID: id, Account: "acme", KeySubject: keys.Subject(id), AccountSubject: keys.AccountSubject("acme")}
}

func bill(set *policy.Set, req *wire.Request, key *keys.Key) *policy.Bill {
	b := new(policy.Bill)
	if r := set.Route(req); r.Kind == policy.Routed {
		r.Bill(b, req, key, new(counters.Marks))
	}
	return b
}

// summary is "name cost/limit" for each charge, with any burst after a +.
func summary(b *policy.Bill) string {
	var items []string
	for i, c := range b.Charges {
		items = append(items, strings.TrimSuffix(fmt.Sprintf("%s %d/%d+%d", b.Limits[i].Name, c.Cost, c.Limit, c.Burst), "+0"))
	}
	for _, l := range b.Barred {
		items = append(items, l.Name+" barred")
	}
	return strings.Join(items, ", ")
}

func TestEachLimitTakesTheFirstCostThatFits(t *testing.T) {
	set := parse(t, everything(t))
	for line, want := range map[string]string{
		"GET /":          "key 1/300, account 1/600, day 1/100000",
		"POST /export":   "key 1/300, account 1/600, writes 1/60, day 10/100000",
		"GET /quota":     "key 0/300, account 0/600, day 0/100000",
		"GET /search":    "key 1/300, account 1/600, search 1/10+50, day 1/100000",
		"GET /orders/42": "key 1/300, account 1/600, order 1/5, day 1/100000",
	} {
		same(t, line, summary(bill(set, request(line, "x-api-key: k"), acmeKey("k"))), want)
	}
	set = parse(t, withLimit("")+"    costs: [{match: {methods: POST}, cost: 2}, {match: {paths: [/a]}, cost: 3}]")
	same(t, "both fit", summary(bill(set, request("POST /a"), acmeKey("k"))), "a 2/5")
}

func TestHEADCountsAsGETAndCostsNoLessUnlessAnEntryNamesIt(t *testing.T) {
	set := parse(t, withLimit("match: {methods: GET}")+`    costs:
      - {match: {methods: GET, paths: [/export, /named]}, cost: 4}
      - {match: {methods: GET, paths: [/free]}, cost: 0}
      - {match: {methods: HEAD, paths: [/named]}, cost: 0}`)
	for line, want := range map[string]string{
		"HEAD /": "a 1/5", "HEAD /export": "a 4/5", "GET /free": "a 0/5", "HEAD /free": "a 1/5", "HEAD /named": "a 0/5", "OPTIONS /": "",
	} {
		same(t, line, summary(bill(set, request(line), acmeKey("k"))), want)
	}
}

func TestTheNumberInForceIsTheOverridesKeysAccountsPlansOrPolicys(t *testing.T) {
	set := parse(t, withLimit("per: [key, ip], overrides: {10.0.0.0/8: 1}")+"plans: {pro: {api.a: 4}}")
	key := acmeKey("k")
	inForce := func(source string) string { return summary(bill(set, request("GET /", "source: "+source), key)) }
	key.Plan = "unknown"
	same(t, "policy", inForce("192.0.2.1"), "a 1/5")
	key.Plan = "pro"
	same(t, "plan", inForce("192.0.2.1"), "a 1/4")
	key.AccountLimits = keys.Limits{"api.a": {Limit: 3}}
	same(t, "account", inForce("192.0.2.1"), "a 1/3")
	key.Limits = keys.Limits{"api.a": {Limit: 2}}
	same(t, "key", inForce("192.0.2.1"), "a 1/2")
	same(t, "override", inForce("10.1.2.3"), "a 1/1")
}

func TestOnlyAKeyWithNoAccountOverridesAnAccountLimit(t *testing.T) {
	set, key := parse(t, withLimit("per: account")), acmeKey("k")
	key.Limits = keys.Limits{"api.a": {Limit: 99}}
	same(t, "member", summary(bill(set, request("GET /"), key)), "a 1/5")
	key.Account = ""
	same(t, "solo", summary(bill(set, request("GET /"), key)), "a 1/99")
}

func TestWhatAnOverrideMakesOfALimit(t *testing.T) {
	for _, c := range []struct {
		limit string
		quota keys.Quota
		want  string
	}{
		{"", keys.Quota{Unlimited: true}, ""},
		{"", keys.Quota{}, "a barred"},
		{"", keys.Quota{Limit: 1}, "a barred"},
		{"", keys.Quota{Limit: 9, Burst: 1}, "a 2/9"},
		{"algorithm: bucket", keys.Quota{Limit: 9}, "a 2/9+9"},
		{"algorithm: bucket, burst: 50", keys.Quota{Limit: 9}, "a 2/9+50"},
		{"algorithm: bucket, burst: 50", keys.Quota{Limit: 9, Burst: 7}, "a 2/9+7"},
		{"algorithm: bucket, burst: 50", keys.Quota{}, "a barred"},
	} {
		key := acmeKey("k")
		key.Limits = keys.Limits{"api.a": c.quota}
		same(t, c.limit+" "+c.quota.String(), summary(bill(parse(t, withLimit(c.limit)+"    costs: [{cost: 2}]"), request("GET /"), key)), c.want)
	}
}

func TestRaisingAKeysRateKeepsItsPlansBurst(t *testing.T) {
	key := acmeKey("k")
	key.Plan, key.Limits = "pro", keys.Limits{"api.a": {Limit: 200}}
	set := parse(t, withLimit("algorithm: bucket, burst: 50")+"plans: {pro: {api.a: {limit: 100, burst: 500}}}")
	same(t, "charge", summary(bill(set, request("GET /"), key)), "a 1/200+500")
}

func TestOverridesTakeTheNarrowestNetworkOrTheExactValue(t *testing.T) {
	const networks = "per: ip, overrides: {10.0.0.0/8: 8, 10.1.2.3: 0, 10.1.0.9/16: unlimited, 2001:db8::/32: 32}"
	const wildcards = "per: header:x-user, overrides: {'*': 1, test-*: 2, test-big-*: 3, test-big-2: 4}"
	for _, c := range []struct{ limit, line, header, want string }{
		{networks, "GET /", "source: 10.9.9.9", "a 1/8"},
		{networks, "GET /", "source: 10.1.9.9", ""},
		{networks, "GET /", "source: ::ffff:10.1.2.3", "a barred"},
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
		same(t, c.limit+" "+c.header, summary(bill(parse(t, withLimit(c.limit)), request(c.line, c.header), acmeKey("k"))), c.want)
	}
}

// checkCounters takes groups of requests, as for checkRoutes. Those of a group
// must share a counter, and no two groups may.
func checkCounters(t *testing.T, config string, groups ...[]string) {
	t.Helper()
	set, owners := parse(t, config), map[counters.Subject]int{}
	for i, group := range groups {
		for j, text := range group {
			lines := strings.Split(text, " | ")
			subject := bill(set, request(lines[0], lines[1:]...), acmeKey("k")).Charges[0].Subject
			if owner, seen := owners[subject]; seen != (j > 0) || seen && owner != i {
				t.Errorf("%.80s: not on the counter of group %d alone", text, i)
			}
			owners[subject] = i
		}
	}
}

func TestAnAddressIsCountedAsItsIPv4OrItsIPv6Network(t *testing.T) {
	checkCounters(t, withLimit("per: ip"),
		[]string{"GET / | source: 1.2.3.4", "GET / | source: ::ffff:1.2.3.4", "GET / | source: 1.2.3.4 | x-forwarded-for: 9.9.9.9,1.2.3.4"},
		[]string{"GET / | source: 1.2.3.5"},
		[]string{"GET / | source: 2001:db8:0:1::1", "GET / | source: 2001:db8:0:1:ffff::2%eth0"},
		[]string{"GET / | source: 2001:db8:0:2::1"},
		[]string{"GET / | source: ", "GET / | source: nonsense"})
}

func TestBehindProxiesTheClientIsTheEntryThatTheOutermostAdded(t *testing.T) {
	const via = "GET / | source: 10.0.0.2 | x-forwarded-for: "
	checkCounters(t, withLimit("per: ip")+"trusted_hops: 2",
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
	checkCounters(t, withLimit("per: ip"),
		from("192.0.2.45", "64:ff9b::192.0.2.45", "::ffff:0:192.0.2.45", "::192.0.2.45", "2002:c000:22d:7::1", "2001:0:4136:e378:8000:63bf:3fff:fdd2"),
		from("64:ff9b::192.0.2.46"), from("64:ff9b:1::192.0.2.45"), from("64:ff9b:1::192.0.2.46"))
	checkCounters(t, withLimit("per: ip, overrides: {'2001:db8::7': 50, '2001:db8::/120': 9, '2001:db8::/48': 2}"),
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
		checkCounters(t, withLimit("per: ip")+trust, v4, v6, []string{"GET / | source: 10.0.0.2", via + "6.6.6.6, unknown"})
	}
}

func TestTrustedProxiesMayBeAnyNumberAndNoOtherPeerIsBelieved(t *testing.T) {
	checkCounters(t, withLimit("per: ip")+"trusted_proxies: [10.0.0.0/8, 'fd00::/8']",
		[]string{
			"GET / | source: 1.2.3.4 | x-forwarded-for: 6.6.6.6,1.2.3.4",
			"GET / | source: 10.0.0.2 | x-forwarded-for: 6.6.6.6, 10.0.0.9, 1.2.3.4, fd00::1, 10.0.0.1,10.0.0.2",
		},
		[]string{"GET / | source: 10.0.0.2 | x-forwarded-for: 10.0.0.7,10.0.0.2", "GET / | source: 10.0.0.7"})
}

func TestRequestsThatLackASubjectShareACounter(t *testing.T) {
	checkCounters(t, withLimit("per: header:X-User"),
		[]string{"GET /", "GET / | x-user: "},
		[]string{"GET / | x-user: a b,c", "POST /other | x-user: a b,c", "GET / | x-user: a b,c | x-user: a b,c"},
		[]string{"GET / | x-user: " + strings.Repeat("a", 255)},
		[]string{"GET / | x-user: " + strings.Repeat("a", 256)})
	checkCounters(t, withLimit("per: param:id")+`    match: {paths: ["/orders/{id}/**", /other/**]}`,
		[]string{"GET /other/1", "GET /other/2"},
		[]string{"GET /orders/a", "GET /ORDERS/%41/items"},
		[]string{"GET /orders/b"})
}

func TestMethodGlobalAndCompoundSubjects(t *testing.T) {
	checkCounters(t, withLimit("per: method"), []string{"GET /a", "get /b"}, []string{"POST /a"})
	checkCounters(t, withLimit("per: header:Host"), []string{"GET / | host: a.example", "GET / | host: A.example.:443"}, []string{"GET / | host: b.example"})
	checkCounters(t, withLimit("per: global"), []string{"GET /a", "POST /b | source: 1.2.3.4"})
	checkCounters(t, withLimit("per: [header:a, header:b]"),
		[]string{"GET / | a: 1 | b: 2"}, []string{"GET / | a: 2 | b: 1"}, []string{"GET / | a: 12"}, []string{"GET / | b: 12"})

	subject := func(per string) counters.Subject {
		return bill(parse(t, withLimit("per: "+per)), request("GET /", "a: 1", "b: 2"), acmeKey("k")).Charges[0].Subject
	}
	if subject("[header:b, ip, account, header:a]") != subject("[Account, header:A, header:b, IP, ip]") {
		t.Error("the order or spelling of per changed the counter")
	}
}

func TestCountersShareTheAccountsItemOnlyIfThePolicyLimitsTheAccount(t *testing.T) {
	key := acmeKey("k")
	owners := func(pers ...string) (got []string) {
		config := api + "    limits:\n"
		for i, per := range pers {
			config += fmt.Sprintf("      - {name: n%d, window: 1m, limit: 5, per: %s}\n", i, per)
		}
		for _, c := range bill(parse(t, config), request("GET /"), key).Charges {
			owner := slices.Index([]counters.Subject{key.KeySubject, key.AccountSubject, c.Subject}, c.Owner)
			got = append(got, fmt.Sprint([]string{"key", "account", "own"}[owner], c.Breadth))
		}
		return got
	}
	pers := []string{"key", "[ip, key]", "[account, method]", "ip", "[method, ip]", "global"}
	same(t, "without", owners(pers...), []string{"key0", "key0", "account2", "own1", "own1", "own3"})
	same(t, "with one that does not apply", owners(append(pers, "account, shadow: true, match: {methods: POST}")...),
		[]string{"account2", "account2", "account2", "own1", "own1", "own3"})
}

func TestAResetCoversTheKeysCountersAndAnAccountsCoversItsKeys(t *testing.T) {
	set := parse(t, withLimit("")+"      - {name: b, per: account, limit: 5, window: 1m}\n      - {name: c, per: ip, limit: 5, window: 1m}")
	solo := &keys.Key{ID: "k", KeySubject: keys.Subject("k"), AccountSubject: counters.Known("key-account", "k")}
	for _, c := range []struct {
		key   *keys.Key
		reset counters.Subject
		want  string
	}{{acmeKey("k"), keys.Subject("k"), "a"}, {acmeKey("k"), keys.AccountSubject("acme"), "ab"}, {solo, keys.Subject("k"), "ab"}, {solo, keys.AccountSubject("k"), ""}} {
		limiter := counters.New(counters.Options{})
		if err := limiter.Reset(t.Context(), c.reset); err != nil {
			t.Fatal(err)
		}
		var b policy.Bill
		req := request("GET /")
		route := set.Route(req)
		route.Bill(&b, req, c.key, limiter.Marks())
		limiter.Close()
		got := ""
		for i, charge := range b.Charges {
			if charge.Reset != 0 {
				got += b.Limits[i].Name
			}
		}
		same(t, "limits reset", got, c.want)
	}
}

func TestUsageReadsTheCountersThatRequestsCharge(t *testing.T) {
	set, key := parse(t, everything(t)), acmeKey("k")
	key.Plan = "pro"
	usage := set.Usage(key, new(counters.Marks))
	same(t, "key", summary(usage), "key 0/3000, account 0/6000, writes 0/60, search 0/100+500, day 0/100000")
	same(t, "account", summary(set.AccountUsage(key, new(counters.Marks))), "account 0/6000, day 0/100000")
	for i, charge := range bill(set, request("POST /search", "x-api-key: k"), key).Charges {
		if charge.Cost = 0; charge != usage.Charges[i] {
			t.Errorf("usage reads another counter for %s", usage.Limits[i].Name)
		}
	}
	key.Policies = []string{"login"}
	same(t, "kept to another policy", summary(set.Usage(key, new(counters.Marks))), "")
}
