package config_test

import (
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/extauthz/config"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

func wantOne(t *testing.T, config string, got yamlfile.Errors, want string) {
	t.Helper()
	if len(got) != 1 || !strings.Contains(got.Error(), want) || got[0].Fix == "" {
		t.Errorf("%s\ngot:  %v\nwant: %s", config, got, want)
	}
}

func withPath(path string) string { return configtest.WithLimit("match: {paths: ['" + path + "']}") }
func withValue(value string) string {
	return configtest.WithLimit("match: {headers: {x-a: '" + value + "'}}")
}

func TestAnotherProgramsSyntaxIsServedWithAWarning(t *testing.T) {
	for _, path := range []string{"/items/[0-9]+", "/(a|b)", "/a$", "/a/.+", "/users/[id]", "/users/<int:id>", "/file.:ext", "/a, /b", "/a /b", "/api/", "/i/$id", "/items/%d", "/api/..."} {
		wantOne(t, path, configtest.Parse(t, withPath(path)).Warnings, "6: path")
	}
	for _, value := range []string{
		".*bot.*", "curl/.*", "Googlebot.*", "^curl", "bot$", "~*bot", "bot|crawler", "v1|v2", "(a|b)c", "(?i)bot", "v[0-9]", `v\d+`, "/bot/i", "!internal", "gold, silver",
		"/bot/", `\bbot\b`, "%bot%", "{a,b}", "contains:bot", "${TIER}", ">1000", "10.0.0.0/8", "2001:db8::/32",
	} {
		wantOne(t, value, configtest.Parse(t, withValue(value)).Warnings, `6: a value of header "x-a" looks like`)
		wantOne(t, value, configtest.Parse(t, configtest.WithLimit("per: header:x-a, overrides: {'"+value+"': 1}")).Warnings, "6: this override's name looks like")
	}
}

func TestASettingThatWouldDoNothingIsServedWithAWarning(t *testing.T) {
	const open = "  open:\n    auth: none\n"
	for _, c := range []struct{ config, want string }{
		{configtest.WithLimit("match: {headers: {$http_user_agent: a}}"), `6: header "$http_user_agent" is spelt like a variable`},
		{configtest.WithLimit("match: {headers: {x-debug-*: a}}"), `6: header "x-debug-*" has a wildcard`},
		{configtest.WithLimit("match: {headers: {x-cupo-plan: free}}"), `6: header "x-cupo-plan" is set by cupo`},
		{configtest.WithLimit("per: header:X-Forwarded-For"), `6: header "X-Forwarded-For" holds what the client wrote`},
		{configtest.WithLimit("per: header:x-request-id"), "differs for each request"},
		{configtest.WithLimit(`per: [key, param:channel], match: {paths: ["/a/{channel}", /b]}`), `6: limit "a" also counts paths that have no {channel}`},
		{configtest.WithLimit("per: param:id") + `    match: {paths: ["/a/{id}"]}`, `6: limit "a" also counts paths that have no {id}`},
		{configtest.WithLimit("message: Slow down") + "    rejected: {error: no}", `6: the message of limit "a" has no effect`},
		{configtest.API + "    rejected: {status: 503}", "5: status is only a field of the JSON body, and the reply's status stays 429"},
		{configtest.WithLimit("match: {hosts: [_]}"), `6: the host "_" is not a catch-all`},
		{configtest.API + "    rejected: {ip: $remote_addr}", `5: "$remote_addr" would be sent as it is written`},
		{configtest.API + "    extra_headers: {x-a: '%REQ(x)%'}", `5: "%REQ(x)%" would be sent as it is written`},
		{configtest.API + "    priority: 3", `5: priority has no effect, as policy "api" has no match`},
		{configtest.API + open + "    key_from: [basic]", "7: key_from has no effect"},
		{configtest.API + open + "    strip_key: true", "7: strip_key has no effect"},
		{configtest.API + open + "    unauthorized: {a: b}", "7: unauthorized has no effect"},
		{configtest.API + "  wide: {match: {paths: [/a/**]}, priority: 1}\n  narrow: {match: {paths: [/a/b]}}", `6: the match of policy "narrow" never wins`},
		{configtest.API + "  b:\n    match: {paths: [/v1/**]}\n    limits: [{name: a, per: key, limit: 1, window: 1s, algorithm: sliding, match: {paths: [/login]}}]", `7: limit "a" has no effect`},
		{configtest.WithLimit("") + "    costs: [{match: {paths: [/a/**]}, cost: 1}, {match: {paths: [/a/b]}, cost: 2}]", "7: entry 2 of costs has no effect"},
		{configtest.WithLimit("match: {methods: POST}") + "    costs: [{match: {methods: PUT}, cost: 2}]", "7: entry 1 of costs has no effect"},
		// These are errors only because of wildcards, or of GET taking in HEAD.
		{configtest.API + "    match: {headers: {a: 'b*'}}\n  b: {match: {headers: {a: '*c'}}}", "6: the matches of"},
		{withValue("bot") + "    costs: [{match: {headers: {x-a: 'b*'}}, cost: 6}]", "7: a cost of 6 could never fit"},
		{configtest.WithLimit("match: {methods: GET}") + "    costs: [{match: {methods: HEAD}, cost: 6}]", "7: a cost of 6 could never fit"},
	} {
		wantOne(t, c.config, configtest.Parse(t, c.config).Warnings, c.want)
	}
}

func TestSoundFilesHaveNoWarningsOrNotes(t *testing.T) {
	configs := []string{
		configtest.Everything,
		configtest.WithLimit("match: {methods: GET}") + "    match: {methods: GET}\n  heads: {match: {methods: HEAD}}",
		configtest.API + "  b:\n    match: {paths: ['/a/{id}/**']}\n    limits: [{name: a, per: param:id, limit: 1, window: 1s, algorithm: sliding, match: {paths: [/a/*/b]}}]",
		"policies:\n  a: &a {key_from: [basic], strip_key: true}\n  open: {<<: *a, auth: none}",
		configtest.API + "    rejected: {status: 429, title: Too many}",
		configtest.WithLimit("") + "    costs: [{match: {paths: [/export*]}, cost: 5}]",
		configtest.WithLimit("per: header:x-a, overrides: {'bot*': 1}"),
	}
	for _, path := range []string{"/a/{id}", "/a/{id}/", "/v1/a:cancel", "/v1/{name}:cancel", "/$metadata", "/wiki/Go_(game)", "/c++", "/a%5B0%5D", "/report.*", "/files/*.*", "/.well-known/**", "/my files"} {
		configs = append(configs, withPath(path))
	}
	for _, value := range []string{"*bot*", "curl/8.*", "*.example.com", "Mozilla/5.0 (X11; Linux)", "auth0|5f7c8ec7", `a\|b`, `gzip\, br`, `DOMAIN\user`, "*/*;q=0.8", "application/vnd.api+json"} {
		configs = append(configs, withValue(value))
	}
	for _, text := range configs {
		if set := configtest.Parse(t, text); len(set.Warnings)+len(set.Notes) > 0 {
			t.Errorf("%s\n%v\n%v", text, set.Warnings, set.Notes)
		}
	}
	for _, path := range []string{"", "../../cmd/cupo/init.yaml", "../../examples/github/cupo.yaml"} {
		if set, err := config.Load(path); err != nil || len(set.Warnings) > 0 {
			t.Errorf("%s: %v, %+v", path, err, set)
		}
	}
}

func TestAPathThatOthersTakeForAPrefixGetsANote(t *testing.T) {
	for _, path := range []string{"/", "/*", "/api/*"} {
		wantOne(t, path, configtest.Parse(t, withPath(path)).Notes, "does not take in deeper paths; if it should, end it in /**")
	}
}

func TestWarningsAreListedBesideErrors(t *testing.T) {
	_, err := config.Parse("cupo.yaml", []byte(withPath("/api/")+"trusted_hops: -1"))
	if err == nil || !strings.Contains(err.Error(), "6: path") || !strings.Contains(err.Error(), "7: trusted_hops") {
		t.Errorf("got %v", err)
	}
}

func TestAWildcardThatWaivesAKeyOrACostIsNamed(t *testing.T) {
	for _, c := range []struct{ config, want string }{
		{configtest.API + "  open: {auth: none, match: {paths: [/a], headers: {x-token: 'a*b'}}}", `5: note: "a*b" has a wildcard, and whatever fits it needs no key`},
		{configtest.API + "  open: {auth: none, match: {paths: [/public*]}}", `5: note: "/public*"`},
		{configtest.WithLimit("") + "    costs: [{match: {headers: {user-agent: 'probe*'}}, cost: 0}]", `7: note: "probe*" has a wildcard, and whatever fits it costs only 0`},
		{configtest.WithLimit("") + "    costs: [{match: {headers: {user-agent: 'probe*'}}, cost: 1}, {cost: 5}]", "costs only 1"},
		{configtest.WithLimit("per: header:x-a, overrides: {'in*': unlimited}"), `6: note: "in*" has a wildcard, and whatever fits it gets unlimited`},
	} {
		set := configtest.Parse(t, c.config)
		wantOne(t, c.config, set.Notes, c.want)
		configtest.Same(t, "warnings", set.Warnings, nil)
	}
}
