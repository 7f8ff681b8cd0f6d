package policy_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v4"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

func parse(t testing.TB, config string) *policy.Set {
	t.Helper()
	set, err := policy.Parse("cupo.yaml", []byte(config))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s: -want +got:\n%s", what, diff)
	}
}

// api opens a file whose fifth line is the next field of its default policy.
const api = "default: api\npolicies:\n  api:\n    algorithm: first-request\n"

// withLimit is a file with one limit, on line 6, whose fields these replace.
func withLimit(fields string) string {
	return api + "    limits:\n      - {<<: {name: a, per: key, limit: 5, window: 1m}, " + fields + "}\n"
}

func TestEachMistakeIsOneFaultWithItsLineAndAFix(t *testing.T) {
	for _, c := range []struct{ config, want string }{
		{"policies: {}", "1: there are no policies"},
		{"default: apj\npolicies: {api: {}}", `1: there is no policy "apj"; did you mean "api"?`},
		{"policies:\n  a.b: {algorithm: sliding, limits: [{name: a, per: ip, limit: 1, window: 1s}]}", `2: "a.b" can't be the name of a policy`},
		{api + "    auth: none", `1: policy "api" has auth: none, so as the default`},
		{api + "  open: {auth: none, match: {hosts: [a.example]}}", "5: policy \"open\" has auth: none, and its match lists no paths"},
		{api + "  open: {auth: none, limits: [{name: a, per: key, limit: 1, window: 1s, algorithm: sliding}]}", "5: policy \"open\" has auth: none, so its callers have no key"},
		{api + "    anonymous: b\n  b: {}", `5: anonymous names policy "b", which needs a key`},
		{api + "    anonymous: b\n  b: {auth: none, match: {paths: [/b]}}", `5: anonymous names policy "b", which has a match`},
		{api + "  b: {auth: none, anonymous: b}", "5: policy \"b\" has auth: none, so all its callers are anonymous"},
		{api + "    match: {paths: [/a/**]}\n  b:\n    match: {paths: [/*/b], methods: GET}", `7: the matches of policies "api" and "b" overlap; give the one`},
		{api + "    match: {hosts: '*.a.example'}\n  b: {match: {hosts: X.a.example}}", "6: the matches of"},
		{api + "    match: {paths: []}", "5: paths is an empty list"},
		{api + "    match: {paths: [/a**]}", `5: path "/a**" has two wildcards side by side`},
		{api + "    match: {paths: [/api/.*]}", `5: path "/api/.*" looks like a regular expression`},
		{api + "    match: {paths: ['/api/(.*)']}", `5: path "/api/(.*)" looks like a regular expression`},
		{api + "    match: {paths: [/a%2Fb]}", `5: path "/a%2Fb" has //, ;`},
		{api + "    match: {paths: [/a*]}\n  b: {match: {paths: [/*b]}}", "6: the matches of"},
		{api + "trusted_proxies: [loopback]", `5: "loopback" is not an address or a network`},
		{api + "trusted_proxies: [0.0.0.0/0]", "5: trusting 0.0.0.0/0 would let every client choose"},
		{api + "trusted_proxies: []", "5: trusted_proxies is an empty list"},
		{api + "trusted_proxies: 10.0.0.0/8\ntrusted_hops: 1", "5: trusted_proxies and trusted_hops are two ways"},
		{api + "encoded_slashes: decode", `5: encoded_slashes: unknown value "decode"`},
		{api + "    match: {methods: [PSOT]}", `5: "PSOT" is not an HTTP method`},
		{api + "    match: {hosts: ['a.example:443']}", `5: "a.example:443" is not a host name`},
		{api + "    match: {headers: {x-a: []}}", `5: header "x-a" has no values`},
		{api + "    match: {headers: {Host: a.example}}", "5: a host has many spellings"},
		{api + "    headers: [policy, ietf]", "5: the policy and ietf headers both"},
		{api + "    key_from: [query:key]", `5: a key can't come from "query:key"`},
		{api + "    extra_headers: {RateLimit-Limit: a}", `5: the header "RateLimit-Limit" is set already`},
		{api + "    extra_headers: {a b: c}", `5: "a b" is not a header's name`},
		{api + "    rejected:\n      wait: '{retry}'", "6: {retry} is not one of the placeholders"},
		{api + "    rejected:\n      wait: {retry_after}", "6: wait: without quotes, {retry_after} is a mapping"},
		{api + "    rejected: {a: .inf}", "5: a: JSON has no number .inf"},
		{api + `    rejected: '{"error": 1}'`, "5: rejected: a body is a mapping"},
		{api + "    unauthorized: {a: '{limit}'}", "5: {limit} is not one of the placeholders here: {request_id}, {policy};"},
		{api + "trusted_hops: -1", "5: trusted_hops is not between"},
		{api + "lookup: {url: 'localhost:8081'}", "5: the lookup url is not"},
		{api + "lookup: {url: 'http://a', timeout: 0s}", "5: timeout is not between"},
		{api + "lookup: {url: 'http://a', token_file: none}", "5: token_file: open none: no such file"},
		{"policies:\n  a:\n    limits: [{name: a, per: key, limit: 1, window: 1s}]", `3: limit "a" has no algorithm`},
		{strings.Replace(withLimit(""), "first-request", "fixed", 1), `4: there is no algorithm "fixed"`},
		{withLimit("") + "      - {name: a, per: ip, limit: 1, window: 1s}", `7: policy "api" has two limits named "a"`},
		{withLimit("name: 'a\"b'"), "can't be the name of a limit"},
		{withLimit("per: user"), `6: a limit can't be per "user"`},
		{withLimit("per: header"), `6: a limit can't be per "header"`},
		{withLimit("per: []"), "6: per is an empty list"},
		{withLimit("per: param:id"), "6: no path of this limit or its policy has {id}"},
		{withLimit("limit: -1"), "6: limit: -1 is not between"},
		{withLimit("window: 500ms"), `6: window "500ms" is not`},
		{withLimit("window: 1mo"), "6: months differ in length"},
		{withLimit("burst: 9"), "6: api.a is not a bucket"},
		{withLimit("algorithm: bucket, burst: 0"), "6: burst 0 is out of range"},
		{withLimit("timezone: UTC"), "6: a first-request window has no time zone"},
		{withLimit("algorithm: calendar, timezone: Local"), `6: there is no time zone "Local"`},
		{withLimit("message: '{message}'"), "6: {message} is not one of"},
		{withLimit("overrides: {acme: 9}"), "6: overrides need a limit per ip"},
		{withLimit("per: ip, overrides: {10.0.0.0/33: 9}"), "6: this override names no address"},
		{withLimit("per: ip, overrides: {10.0.0.1: 9, '::ffff:10.0.0.1': 8}"), "6: this override is an earlier one"},
		{withLimit("") + "    costs: [{cost: 6}]", `7: a cost of 6 could never fit limit "a", which holds 5`},
		{withLimit("algorithm: bucket, burst: 2") + "    costs: [{cost: 3}]", "7: a cost of 3 could never fit limit \"a\", which holds 2"},
		{withLimit("per: ip, overrides: {10.0.0.1: 2}") + "    costs: [{cost: 3}]", "6: a cost of 3 could never fit api.a"},
		{withLimit("") + "    costs: [{cost: 3}]\nplans: {free: {api.a: 2}}", "8: a cost of 3 could never fit api.a, which would hold 2"},
		{withLimit("") + "    costs: [{match: {headers: {a: b}}, cost: 1}, {match: {headers: {a: '*'}}, cost: 6}]", "7: a cost of 6 could never fit"},
		{api + "lookup: {url: 'http://a', token_file: shipped.yaml}", "5: token_file: shipped.yaml is not one line"},
		{withLimit("") + "    costs: [{cost: -1}]", "7: cost -1 is out of range"},
		{withLimit("") + "    costs: [{cost: 1, limits: [b]}]", `7: policy "api" has no limit "b"`},
		{withLimit("") + "plans: {pro: {api.b: 9}}", `7: there is no limit "api.b"; did you mean "api.a"?`},
		{withLimit("") + "plans: {pro: {api.a: {limit: 9, burst: 9}}}", "7: api.a is not a bucket"},
		{api + "    limits: [" + strings.Repeat("{name: a, per: key, limit: 1, window: 1s},", 257) + "]", "3: there are 257 limits, and the most is 256"},
		{api + "    match: {paths: [" + strings.Repeat("/a,", 10_001) + "]}\n  b: {match: {paths: [/b]}}", "5: there are 10001 methods, hosts, paths"},
	} {
		_, err := policy.Parse("cupo.yaml", []byte(c.config))
		faults, _ := errors.AsType[yamlfile.Faults](err)
		if len(faults) != 1 || !strings.Contains(faults.Error(), c.want) || faults[0].Fix == "" || faults[0].File != "cupo.yaml" {
			t.Errorf("%.300s\ngot:  %v\nwant: %s", c.config, err, c.want)
		}
	}
}

func TestWhatOnlyLooksLikeAMistakeIsAccepted(t *testing.T) {
	for _, config := range []string{
		api + "    match: {paths: [/a/**]}\n  b: {match: {paths: [/a/b]}, priority: 1}",
		api + "    match: {methods: GET}\n  b: {match: {methods: post}}",
		api + "    match: {hosts: '*.a.example'}\n  b: {match: {hosts: a.example}}",
		api + "    match: {headers: {x-tier: gold}}\n  b: {match: {headers: {X-Tier: [silver, tin]}}}",
		withLimit("match: {paths: [/search]}") + "    costs: [{match: {paths: [/export]}, cost: 99}]",
		withLimit("") + "    costs: [{match: {paths: [/export/**]}, cost: 1}, {match: {paths: [/export/all]}, cost: 99}]",
		withLimit("match: {paths: [/search]}") + "    costs: [{match: {paths: [/search]}, cost: 1}, {cost: 99}]",
		withLimit("algorithm: bucket, burst: 50") + "    costs: [{cost: 50}]\nplans: {slow: {api.a: 1}}",
		withLimit("") + "    costs: [{match: {headers: {a: '*'}}, cost: 1}, {match: {headers: {a: b}}, cost: 99}]",
		withLimit("limit: unlimited") + "    costs: [{cost: 50}]\nplans: {closed: {api.a: 0}}",
	} {
		parse(t, config)
	}
}

func TestKeysAreCheckedAgainstThePolicies(t *testing.T) {
	set, err := keys.Parse(yamlfile.New("keys.yaml", []byte(`keys:
  - {id: a, account: acme, limits: {api.key: 20, api.account: 9}}
  - {id: solo, limits: {api.account: 9}, policies: [api]}
  - {id: c, limits: {api.kye: 1, api.day: 9}}
  - {id: d, policies: [apj], limits: {login.ip: 9}}
accounts:
  acme: {plan: pro, limits: {api.account: 9, api.search: {limit: 1, burst: 2}}}
  zeta: {plan: por}
`)))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, fault := range errorsOf(parse(t, everything(t)).CheckKeys(set).Err()) {
		got = append(got, fmt.Sprint(fault.Line, " ", fault.Problem))
	}
	same(t, "faults", got, []string{
		"2 api.account is shared by the key's account, so the key can't override it",
		"4 a cost of 10 could never fit api.day, which would hold 9",
		`4 there is no limit "api.kye"`,
		"5 login.ip is in a policy with auth: none, where no key counts",
		`5 there is no policy "apj"`,
		`8 there is no plan "por"`,
	})
}

func errorsOf(err error) yamlfile.Faults {
	faults, _ := errors.AsType[yamlfile.Faults](err)
	return faults
}

// everything is a file that uses every field but token_file.
func everything(t testing.TB) string {
	text, err := os.ReadFile("testdata/everything.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestLookupReadsItsTokenBesideTheFileAndKeepsAnExplicitZero(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"cupo.yaml": api + "lookup: {url: 'http://a/keys', token_file: token, stale: 0s}", "token": "\ufeffs3cret\r\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	set, err := policy.Load(filepath.Join(dir, "cupo.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	same(t, "lookup", set.Lookup, &lookup.Config{URL: "http://a/keys", Token: "s3cret", Send: lookup.SendSHA256, TTL: 30 * time.Second, Timeout: 100 * time.Millisecond})
}

func TestTheSchemaAcceptsEveryFieldAndRefusesATypo(t *testing.T) {
	schema, err := policy.Schema().Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for config, valid := range map[string]bool{everything(t): true, withLimit(""): true, withLimit("windw: 1m"): false, withLimit("algorithm: fixed"): false} {
		var document map[string]any
		if err := yaml.Unmarshal([]byte(config), &document); err != nil {
			t.Fatal(err)
		}
		if err := schema.Validate(document); (err == nil) != valid {
			t.Errorf("%s\n%v", config, err)
		}
	}
}

// FuzzLoad checks that a file is either refused with a fix or fit to serve.
func FuzzLoad(f *testing.F) {
	f.Add(everything(f))
	f.Add(withLimit("per: [ip, method], overrides: {get: 1}"))
	f.Fuzz(func(t *testing.T, config string) {
		if strings.Contains(config, "token_file") {
			return // it would open a file of the fuzzer's choosing
		}
		set, err := policy.Parse("cupo.yaml", []byte(config))
		for _, fault := range errorsOf(err) {
			if fault.Fix == "" {
				t.Errorf("no fix: %v", fault)
			}
		}
		if err != nil {
			return
		}
		for _, p := range set.Policies() {
			bill(set, request("POST /orders/1 "+p.Name, "x-api-key: k"), acmeKey("k"))
		}
	})
}
