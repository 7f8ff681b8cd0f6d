package config

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

const policiesForKeys = `policies:
  api: {algorithm: sliding, limits: [{name: key, per: key, limit: 5, window: 1m}]}
  other: {}
  open: {auth: none}
plans: {pro: {api.key: 9}}
`

// wantFault fails unless errors mention want, or there are none and want is "".
func wantError(t *testing.T, input string, errs error, want string) {
	t.Helper()
	if (errs == nil) != (want == "") || errs != nil && (!strings.Contains(errs.Error(), want) || strings.Contains(errs.Error(), "hunter2")) {
		t.Errorf("%s: got %v, want %q", input, errs, want)
	}
}

func TestASettingOfTheKeysWorksOrFailsTheCheck(t *testing.T) {
	const same = "the same"
	alone, err := Parse("cupo.yaml", []byte(policiesForKeys))
	testkit.Must(t, err)
	withLookup, err := Parse("cupo.yaml", []byte(policiesForKeys+"lookup: {url: 'http://127.0.0.1/keys'}"))
	testkit.Must(t, err)
	for _, c := range []struct{ key, accounts, alone, withLookup string }{
		{"id: a, $, account: acme", "acme: {plan: pro}", "", ""},
		{"id: a, $, account: acme", "Acme: {plan: pro}", `keys.yaml:2: account "Acme" does not apply to the keys that say "acme"`, same},
		{"id: a, $, account: acme}, {id: b, revoked: true, account: ACME", "acme: {plan: pro}", `the keys that say "ACME"`, same},
		{"id: a, $, account: acme", "Acme: {plan: pro}, acme: {}", "", ""},
		{"id: a, $, account: 'Pen\u0303a\u00a0SA.'", "Peña SA: {plan: pro}", "does not apply to the keys", same},
		{"id: a, $, account: acme-corp", "acme_corp: {plan: pro}", `did you mean "acme-corp"?`, ""},
		{"id: a, $, account: acme", "amce: {plan: pro}", `did you mean "acme"?`, ""},
		{"id: a, $, account: customer-41", "customer-42: {plan: pro}", "", ""},
		{"id: a, $, account: acme-eu", "acme-us: {plan: pro}", "", ""},
		{"id: a, $, account: acme", "globex: {plan: pro}", "", ""},
		{"id: acme, $", "acme: {plan: pro}", "the key with that id has no account", ""},
		{"id: a, $, account: acme", "'ac*': {plan: pro}", "not a pattern", same},
		{"id: a, $", "default: {plan: pro}", "no entry applies to other accounts", ""},
		{"id: a, limits: {api.key: 1}", "", "keys.yaml:1: this key has no sha256", ""},
		{"id: a, revoked: true", "", "", ""},
		{"id: 'test-*', revoked: true", "", "not a pattern", same},
		{"id: a, $, revoked", "", "the key is not revoked", same},
		{"id: a, $, policies: ", "", "may use every policy", same},
		{"id: a, $, policies: null, revoked: null, expires: ", "", "", ""},
		{"id: a, $, policies: [open]", "", "has auth: none", same},
		{"id: a, $, policies: [other], limits: {api.key: 1}", "", "may not use policy", same},
		{"id: hunter2hunter2, $", "", "id or account is a secret", same},
		{"id: a, $, policies: [hunter2hunter2]", "b: {plan: hunter2hunter2, limits: {hunter2hunter2: 1}}", "there is no", same},
	} {
		text := "keys: [{" + strings.Replace(c.key, "$", "sha256: "+keys.DigestOf("hunter2hunter2").String(), 1) + "}]\naccounts: {" + c.accounts + "}"
		set, err := keys.Parse(yamlfile.New("keys.yaml", []byte(text)))
		testkit.Must(t, err)
		if c.withLookup == same {
			c.withLookup = c.alone
		}
		wantError(t, text, alone.CheckKeys(set).Err(), c.alone)
		wantError(t, "with a lookup, "+text, withLookup.CheckKeys(set).Err(), c.withLookup)
	}
}

func TestASettingOfTheLookupWorksOrIsAWarning(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"token": "hunter2=", "header": "Bearer hunter2", "env": "LOOKUP_TOKEN=hunter2"} {
		testkit.WriteFile(t, filepath.Join(dir, name), text)
	}
	load := func(fields string) (*Config, error) {
		return Parse(filepath.Join(dir, "cupo.yaml"), []byte(policiesForKeys+"lookup: {"+fields+"}"))
	}
	for fields, want := range map[string]string{
		"url: 'https://me:hunter2@a/v1/keys:find?$format=json&a=%5B', ttl: 0": "",
		"url: 'http://[::1]:8081/keys', token_file: token":                    "",
		"url: 'http://a/keys/{sha256}'":                                       "cupo.yaml:6: the lookup url is used as written",
		"url: 'http://a/keys/:key'":                                           "used as written",
		"url: 'http://a/keys?key=$http_x_api_key'":                            "used as written",
		"url: 'http://a/${STAGE}/keys'":                                       "used as written",
		"url: 'http://$BACKEND/keys'":                                         "used as written",
		"url: 'http://unix:/run/keys.sock:/keys'":                             "no unix socket",
		"url: 'http://a:80810/keys'":                                          "port",
		"url: 'http://a/keys?token=a#hunter2'":                                "never sent",
		"url: 'http://me:hunter2@a/', token_file: token":                      "are not sent",
		"url: 'http://a/', token_file: header":                                "more than the token",
		"url: 'http://a/', token_file: env":                                   "more than the token",
	} {
		set, err := load(fields)
		testkit.Must(t, err)
		wantError(t, fields, set.Warnings.Err(), want)
	}
	for _, fields := range []string{"token_file: hunter2-and-its-friends", "token: hunter2", "hunter2", "send: hunter2hunter2"} {
		_, err := load("url: 'http://a/', " + fields)
		wantError(t, fields, err, "cupo.yaml:6")
	}
}
