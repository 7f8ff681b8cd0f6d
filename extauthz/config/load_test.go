package config_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/config"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

func TestEachMistakeIsOneErrorWithItsLineAndAFix(t *testing.T) {
	for _, c := range []struct{ config, want string }{
		{"policies: {}", "1: there are no policies"},
		{"default: apj\npolicies: {api: {}}", `1: there is no policy "apj"; did you mean "api"?`},
		{"policies:\n  a.b: {algorithm: sliding, limits: [{name: a, per: ip, limit: 1, window: 1s}]}", `2: "a.b" can't be the name of a policy`},
		{configtest.API + "    auth: none", `1: policy "api" has auth: none, so as the default`},
		{configtest.API + "  open: {auth: none, match: {hosts: [a.example]}}", "5: policy \"open\" has auth: none, and its match lists no paths"},
		{configtest.API + "  open: {auth: none, limits: [{name: a, per: key, limit: 1, window: 1s, algorithm: sliding}]}", "5: policy \"open\" has auth: none, so its callers have no key"},
		{configtest.API + "    anonymous: b\n  b: {}", `5: anonymous names policy "b", which needs a key`},
		{configtest.API + "    anonymous: b\n  b: {auth: none, match: {paths: [/b]}}", `5: anonymous names policy "b", which has a match`},
		{configtest.API + "  b: {auth: none, anonymous: b}", "5: policy \"b\" has auth: none, so all its callers are anonymous"},
		{configtest.API + "    match: {paths: [/a/**]}\n  b:\n    match: {paths: [/*/b], methods: GET}", `7: the matches of policies "api" and "b" overlap; give the one`},
		{configtest.API + "    match: {hosts: '*.a.example'}\n  b: {match: {hosts: X.a.example}}", "6: the matches of"},
		{configtest.API + "    match: {paths: []}", "5: paths is an empty list"},
		{configtest.API + "    match: {paths: [/a**]}", `5: path "/a**" has two wildcards side by side`},
		{configtest.API + "    match: {paths: [/api/.*]}", `5: path "/api/.*" looks like a regular expression`},
		{configtest.API + "    match: {paths: ['/api/(.*)']}", `5: path "/api/(.*)" looks like a regular expression`},
		{configtest.API + "    match: {paths: [/files/*path]}", `5: path "/files/*path" has a placeholder that cupo does not read`},
		{configtest.API + "    match: {paths: [/a%2Fb]}", `5: path "/a%2Fb" has //, ;`},
		{configtest.API + "    match: {paths: [/a*]}\n  b: {match: {paths: [/*b]}}", "6: the matches of"},
		{configtest.API + "trusted_proxies: [loopback]", `5: "loopback" is not an address or a network`},
		{configtest.API + "trusted_proxies: [0.0.0.0/0]", "5: trusting 0.0.0.0/0 would let every client choose"},
		{configtest.API + "trusted_proxies: []", "5: trusted_proxies is an empty list"},
		{configtest.API + "trusted_proxies: 10.0.0.0/8\ntrusted_hops: 1", "5: trusted_proxies and trusted_hops are two ways"},
		{configtest.API + "encoded_slashes: decode", `5: encoded_slashes: unknown value "decode"`},
		{configtest.API + "    match: {methods: [PSOT]}", `5: "PSOT" is not an HTTP method`},
		{configtest.API + "    match: {hosts: ['a.example:443']}", `5: "a.example:443" is not a host name`},
		{configtest.API + "    match: {headers: {x-a: []}}", `5: header "x-a" has no values`},
		{configtest.API + "    match: {headers: {Host: a.example}}", "5: a host has many spellings"},
		{configtest.API + "    headers: [policy, ietf]", "5: the policy and ietf headers both"},
		{configtest.API + "    key_from: [query:key]", `5: a key can't come from "query:key"`},
		{configtest.API + "    extra_headers: {RateLimit-Limit: a}", `5: the header "RateLimit-Limit" is set already`},
		{configtest.API + "    extra_headers: {a b: c}", `5: "a b" is not a header's name`},
		{configtest.API + "    rejected:\n      wait: '{retry}'", "6: {retry} is not one of the placeholders"},
		{configtest.API + "    rejected:\n      wait: {retry_after}", "6: wait: without quotes, {retry_after} is a mapping"},
		{configtest.API + "    rejected: {a: .inf}", "5: a: JSON has no number .inf"},
		{configtest.API + `    rejected: '{"error": 1}'`, "5: rejected: a body is a mapping"},
		{configtest.API + "    unauthorized: {a: '{limit}'}", "5: {limit} is not one of the placeholders here: {request_id}, {policy};"},
		{configtest.API + "trusted_hops: -1", "5: trusted_hops is not between"},
		{configtest.API + "lookup: {url: 'localhost:8081'}", "5: the lookup url is not"},
		{configtest.API + "lookup: {url: 'http://a', timeout: 0s}", "5: timeout is not between"},
		{configtest.API + "lookup: {url: 'http://a', token_file: none}", "5: token_file: open none: no such file"},
		{"policies:\n  a:\n    limits: [{name: a, per: key, limit: 1, window: 1s}]", `3: limit "a" has no algorithm`},
		{strings.Replace(configtest.WithLimit(""), "first-request", "fixed", 1), `4: there is no algorithm "fixed"`},
		{configtest.WithLimit("") + "      - {name: a, per: ip, limit: 1, window: 1s}", `7: policy "api" has two limits named "a"`},
		{configtest.WithLimit("name: 'a\"b'"), "can't be the name of a limit"},
		{configtest.WithLimit("per: user"), `6: a limit can't be per "user"`},
		{configtest.WithLimit("per: header"), `6: a limit can't be per "header"`},
		{configtest.WithLimit("per: []"), "6: per is an empty list"},
		{configtest.WithLimit("per: param:id"), "6: no path of this limit or its policy has {id}"},
		{configtest.WithLimit("limit: -1"), "6: limit: -1 is not between"},
		{configtest.WithLimit("window: 500ms"), `6: window "500ms" is not`},
		{configtest.WithLimit("window: 1mo"), "6: months differ in length"},
		{configtest.WithLimit("burst: 9"), "6: api.a is not a bucket"},
		{configtest.WithLimit("algorithm: bucket, burst: 0"), "6: burst 0 is out of range"},
		{configtest.WithLimit("timezone: UTC"), "6: a first-request window has no time zone"},
		{configtest.WithLimit("algorithm: calendar, timezone: Local"), `6: there is no time zone "Local"`},
		{configtest.WithLimit("message: '{message}'"), "6: {message} is not one of"},
		{configtest.WithLimit("overrides: {acme: 9}"), "6: overrides need a limit per ip"},
		{configtest.WithLimit("per: ip, overrides: {10.0.0.0/33: 9}"), "6: this override names no address"},
		{configtest.WithLimit("per: ip, overrides: {10.0.0.1: 9, '::ffff:10.0.0.1': 8}"), "6: this override is an earlier one"},
		{configtest.WithLimit("") + "    costs: [{cost: 6}]", `7: a cost of 6 could never fit limit "a", which holds 5`},
		{configtest.WithLimit("algorithm: bucket, burst: 2") + "    costs: [{cost: 3}]", "7: a cost of 3 could never fit limit \"a\", which holds 2"},
		{configtest.WithLimit("per: ip, overrides: {10.0.0.1: 2}") + "    costs: [{cost: 3}]", "6: a cost of 3 could never fit api.a"},
		{configtest.WithLimit("") + "    costs: [{cost: 3}]\nplans: {free: {api.a: 2}}", "8: a cost of 3 could never fit api.a, which would hold 2"},
		{configtest.WithLimit("") + "    costs: [{match: {headers: {a: b}}, cost: 1}, {match: {headers: {a: '*'}}, cost: 6}]", "7: a cost of 6 could never fit"},
		{configtest.API + "lookup: {url: 'http://a', token_file: shipped.yaml}", "5: token_file: shipped.yaml must hold one line"},
		{configtest.WithLimit("") + "    costs: [{cost: -1}]", "7: cost -1 is out of range"},
		{configtest.WithLimit("") + "    costs: [{cost: 1, limits: [b]}]", `7: policy "api" has no limit "b"`},
		{configtest.WithLimit("") + "plans: {pro: {api.b: 9}}", `7: there is no limit "api.b"; did you mean "api.a"?`},
		{configtest.WithLimit("") + "plans: {pro: {api.a: {limit: 9, burst: 9}}}", "7: api.a is not a bucket"},
		{configtest.API + "    limits: [" + strings.Repeat("{name: a, per: key, limit: 1, window: 1s},", 257) + "]", "3: there are 257 limits, and the most is 256"},
		{configtest.API + "    match: {paths: [" + strings.Repeat("/a,", 10_001) + "]}\n  b: {match: {paths: [/b]}}", "5: there are 10001 methods, hosts, paths"},
	} {
		_, err := config.Parse("cupo.yaml", []byte(c.config))
		errs, _ := errors.AsType[yamlfile.Errors](err)
		if len(errs) != 1 || !strings.Contains(errs.Error(), c.want) || errs[0].Fix == "" || errs[0].File != "cupo.yaml" {
			t.Errorf("%.300s\ngot:  %v\nwant: %s", c.config, err, c.want)
		}
	}
}

func TestWhatOnlyLooksLikeAMistakeIsAccepted(t *testing.T) {
	for _, config := range []string{
		configtest.API + "    match: {paths: [/a/**]}\n  b: {match: {paths: [/a/b]}, priority: 1}",
		configtest.API + "    match: {methods: GET}\n  b: {match: {methods: post}}",
		configtest.API + "    match: {hosts: '*.a.example'}\n  b: {match: {hosts: a.example}}",
		configtest.API + "    match: {headers: {x-tier: gold}}\n  b: {match: {headers: {X-Tier: [silver, tin]}}}",
		configtest.WithLimit("match: {paths: [/search]}") + "    costs: [{match: {paths: [/export]}, cost: 99}]",
		configtest.WithLimit("") + "    costs: [{match: {paths: [/export/**]}, cost: 1}, {match: {paths: [/export/all]}, cost: 99}]",
		configtest.WithLimit("match: {paths: [/search]}") + "    costs: [{match: {paths: [/search]}, cost: 1}, {cost: 99}]",
		configtest.WithLimit("algorithm: bucket, burst: 50") + "    costs: [{cost: 50}]\nplans: {slow: {api.a: 1}}",
		configtest.WithLimit("") + "    costs: [{match: {headers: {a: '*'}}, cost: 1}, {match: {headers: {a: b}}, cost: 99}]",
		configtest.WithLimit("limit: unlimited") + "    costs: [{cost: 50}]\nplans: {closed: {api.a: 0}}",
	} {
		configtest.Parse(t, config)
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
	testkit.Must(t, err)
	var got []string
	for _, err := range errorsOf(configtest.Parse(t, configtest.Everything).CheckKeys(set).Err()) {
		got = append(got, fmt.Sprint(err.Line, " ", err.Problem))
	}
	configtest.Same(t, "errors", got, []string{
		"2 api.account is shared by the key's account, so the key can't override it",
		"4 a cost of 10 could never fit api.day, which would hold 9",
		`4 there is no limit "api.kye"`,
		"5 login.ip is in a policy with auth: none, where no key counts",
		`5 there is no policy "apj"`,
		`8 there is no plan "por"`,
	})
}

func errorsOf(err error) yamlfile.Errors {
	errs, _ := errors.AsType[yamlfile.Errors](err)
	return errs
}

func TestLookupReadsItsTokenBesideTheFileAndKeepsAnExplicitZero(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"cupo.yaml": configtest.API + "lookup: {url: 'http://a/keys', token_file: token, stale: 0s}", "token": "\ufeffs3cret\r\n"} {
		testkit.WriteFile(t, filepath.Join(dir, name), text)
	}
	set, err := config.Load(filepath.Join(dir, "cupo.yaml"))
	testkit.Must(t, err)
	configtest.Same(t, "lookup", set.Lookup, &lookup.Config{URL: "http://a/keys", Token: "s3cret", Send: lookup.SendSHA256, TTL: 30 * time.Second, Timeout: 100 * time.Millisecond})
}

func TestTheSchemaAcceptsEveryFieldAndRefusesATypo(t *testing.T) {
	schema, err := config.Schema().Resolve(nil)
	testkit.Must(t, err)
	for text, valid := range map[string]bool{configtest.Everything: true, configtest.WithLimit(""): true, configtest.WithLimit("windw: 1m"): false, configtest.WithLimit("algorithm: fixed"): false} {
		var document map[string]any
		testkit.Must(t, yaml.Unmarshal([]byte(text), &document))
		if err := schema.Validate(document); (err == nil) != valid {
			t.Errorf("%s\n%v", text, err)
		}
	}
}

// FuzzLoad checks that a file is either refused with a fix or fit to serve.
func FuzzLoad(f *testing.F) {
	f.Add(configtest.Everything)
	f.Add(configtest.WithLimit("per: [ip, method], overrides: {get: 1}"))
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "token_file") {
			return // it would open a file of the fuzzer's choosing
		}
		set, err := config.Parse("cupo.yaml", []byte(text))
		for _, err := range errorsOf(err) {
			if err.Fix == "" {
				t.Errorf("no fix: %v", err)
			}
		}
		if err != nil {
			return
		}
		for _, p := range set.Policies {
			req := configtest.Request("POST /orders/1 "+p.Name, "x-api-key: k")
			if route := set.Route(req); route.Kind == policy.Routed {
				route.Charge(new(policy.Charges), req, &keys.Key{ID: "k", Account: "acme"}, new(counters.Controls))
			}
		}
	})
}
