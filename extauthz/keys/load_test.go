package keys

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

var today = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// hashed puts the digest of NAME in place of each <NAME>.
func hashed(text string) string {
	for _, secret := range []string{"one", "two", "three", "four"} {
		text = strings.ReplaceAll(text, "<"+secret+">", DigestOf(secret).String())
	}
	return text
}

func parse(text string) (*Set, error) { return Parse(yamlfile.New("keys.yaml", []byte(hashed(text)))) }

func mustParse(t testing.TB, text string) *Set {
	t.Helper()
	set, err := parse(text)
	testkit.Must(t, err)
	return set
}

const sample = `keys:
  - {id: 007, account: acme, sha256: <one>, limits: {api.key: 120}, expires: 2027-06-01}
  - {id: acme, sha256: <two>, policies: [api], previous: [{sha256: <three>, until: 2027-01-02}]}
  - {id: old, revoked: true, sha256: <four>}
accounts:
  acme: {plan: pro, limits: {api.account: unlimited, api.search: {limit: 5, burst: 9}}}
`

func TestAKeyCarriesItsAccountsSettings(t *testing.T) {
	got, err := Directory{Set: mustParse(t, sample)}.Identify(t.Context(), "one", Source{}, today)
	want := &Key{
		ID: "007", Account: "acme", Plan: "pro", Expires: time.Date(2027, 6, 1, 0, 0, 0, 0, time.UTC), HasSecret: true,
		Limits:        Limits{"api.key": {Limit: 120}},
		AccountLimits: Limits{"api.account": {Unlimited: true}, "api.search": {Limit: 5, Burst: 9}},
		KeySubject:    counters.Bounded("key", "007"), AccountSubject: counters.Bounded("account", "acme"),
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestAKeyWithNoAccountSharesNothingWithAnAccountOfItsName(t *testing.T) {
	set := mustParse(t, sample)
	if solo := set.ByID("acme"); solo.AccountSubject == set.ByID("007").AccountSubject || solo.Plan != "" {
		t.Fatalf("got %+v", solo)
	}
}

func TestASecretWorksUntilItEnds(t *testing.T) {
	directory := Directory{Set: mustParse(t, sample)}
	expiry, overlap := time.Date(2027, 6, 1, 0, 0, 0, 0, time.UTC), today.AddDate(0, 0, 1)
	for _, step := range []struct {
		secret string
		at     time.Time
		id     string
	}{
		{"one", expiry.Add(-1), "007"}, {"one", expiry, ""},
		{"three", overlap.Add(-1), "acme"}, {"three", overlap, ""}, {"two", overlap, "acme"},
		{"four", today, ""}, {"five", today, ""}, {"", today, ""}, {DigestOf("one").String(), today, ""},
	} {
		key, err := directory.Identify(t.Context(), step.secret, Source{}, step.at)
		if step.id == "" && !errors.Is(err, ErrUnknown) || step.id != "" && (err != nil || key.ID != step.id) {
			t.Errorf("%+v: got %+v, %v", step, key, err)
		}
	}
}

func TestSpellingsOfOneFileGiveOneSet(t *testing.T) {
	want := mustParse(t, sample)
	for _, edit := range [][2]string{
		{"\n", "\r\n"}, {"\n", "\r"}, {"<one>", strings.ToUpper(hashed("<one>"))}, {"<one>", `\x<one>`},
		{"[api]", "api"}, {"unlimited", "Unlimited"}, {"120", `"120"`}, {"account: acme", `account: "acme "`},
		{"2027-06-01", "2027-6-1"}, {"2027-06-01", "2027/06/01"}, {"2027-06-01", "2027-05-31T19:00:00-05:00"}, {"2027-06-01", "2027-06-01 00:00"},
		{"2027-06-01", "2027-06-01 02:00:00.000+02"}, {"2027-06-01", "2027-06-01 00:00:00 UTC"},
	} {
		got := mustParse(t, strings.ReplaceAll(sample, edit[0], edit[1]))
		if !reflect.DeepEqual(slices.Collect(got.All()), slices.Collect(want.All())) || !reflect.DeepEqual(got.secrets, want.secrets) {
			t.Errorf("%q: got %+v", edit[1], slices.Collect(got.All()))
		}
	}
}

func TestAFileWithNoKeysMustSaySo(t *testing.T) {
	for text, valid := range map[string]bool{"keys: []": true, "keys:\n": true, "": false, "# gone\n": false, "{}": false, "[]": false} {
		if set, err := parse(text); (err == nil) != valid || valid && set.Len() != 0 {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestErrorsNameTheirLineAndNeverASecret(t *testing.T) {
	for entries, want := range map[string]string{
		"- {id: a}\n- {id: b}\n- {id: a}":                    `keys.yaml:4: duplicate id "a", already at keys.yaml:2; rename`,
		"- {id: a, sha256: <one>}\n- {id: b, sha256: <one>}": `keys.yaml:3: key "b" has the same secret as "a"`,
		"- {id: a, sha256: hunter2}":                         "keys.yaml:2: sha256: not 64 hex digits",
		"- {id: a, sha256: " + emptyDigest.String() + "}":    "an empty secret",
		"- {id: a, secret: hunter2}":                         `keys.yaml:2: unknown field "secret"`,
		"- hunter2":                                          "keys.yaml:2: keys: found a single value",
		"- {sha256: <one>}":                                  `"id" is missing`,
		`- {id: " "}`:                                        "keys.yaml:2: id: is empty",
		`- {id: "a\r\nx-admin: 1"}`:                          "id: holds a line break",
		"- {id: a, expires: 01/06/2027}":                     "year first",
		"- {id: a, limits: {api.key: -1}}":                   "for no limit, write unlimited",
		"- {id: a, limits: {api.key: }}":                     "api.key: has no value",
		"- {id: a, limits: {api.key: {limit: 1, burst: 0}}}": "burst 0",
		"- {id: a}\naccounts: {b: {}, 'b ': {}}":             `account "b" is already at`,
	} {
		_, err := parse("keys:\n" + entries)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", entries, err, want)
		}
	}
}

func TestReferencesPointAtWhatCupoYAMLMustHave(t *testing.T) {
	var got []string
	for _, r := range mustParse(t, sample).References() {
		got = append(got, fmt.Sprint(r.Line, r.Kind, " ", r.Name, " ", r.Quota, r.InAccount))
	}
	want := []string{
		"2 0 api.key 120 true", "3 3 api 0 false",
		"6 1 api.account unlimited false", "6 1 api.search {limit: 5, burst: 9} false", "6 2 pro 0 false",
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%q", got)
	}
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	testkit.WriteFile(t, path, hashed(text))
	return path
}

func TestADirectoryIsOneSet(t *testing.T) {
	dir := t.TempDir()
	if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), "no keys file") {
		t.Fatal(err)
	}
	write(t, dir+"/a.yaml", "keys: [{id: a, account: acme}]")
	write(t, dir+"/b.JSON", `{"accounts": {"acme": {"plan": "pro"}}}`)
	for _, ignored := range []string{".a.yaml", "a.yaml~", "README.md", "old/a.yaml"} {
		write(t, dir+"/"+ignored, "keys: [{id: a}]")
	}
	if set, err := Load(dir); err != nil || set.Len() != 1 || set.ByID("a").Plan != "pro" {
		t.Fatal(set, err)
	}
	write(t, dir+"/c.yml", "keys: [{id: a}]")
	if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), `c.yml:1: duplicate id "a", already at `+dir+"/a.yaml:1") {
		t.Fatal(err)
	}
}

func TestASecretMountIsReadAtOneVersion(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/..v1/a.yaml", "keys: [{id: a}]")
	write(t, dir+"/..v2/b.yaml", "keys: [{id: b}, {id: c}]")
	testkit.Must(t, errors.Join(os.Symlink("..v1", dir+"/..data"), os.Symlink("..data/a.yaml", dir+"/a.yaml")))
	if set, err := Load(dir); err != nil || set.Len() != 1 {
		t.Fatal(set, err)
	}
	// The kubelet has swapped ..data, but a.yaml still dangles and b.yaml has no link yet.
	testkit.Must(t, errors.Join(os.Symlink("..v2", dir+"/..data_tmp"), os.Rename(dir+"/..data_tmp", dir+"/..data")))
	if set, err := Load(dir); err != nil || set.Len() != 2 {
		t.Fatal(set, err)
	}
}

func TestFilesPastTheLimitAreRefusedUnread(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"/a.yaml", "/b.yaml"} {
		testkit.Must(t, os.Truncate(write(t, dir+name, ""), MaxSize/2+1))
	}
	if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), "larger than the limit of 256 MiB") {
		t.Fatal(err)
	}
}

func TestAFileOfNothingButErrorsIsAbandoned(t *testing.T) {
	_, err := parse("keys:\n" + strings.Repeat("- x\n", 1_000_000))
	if errs, _ := errors.AsType[yamlfile.Errors](err); len(errs) == 0 || len(errs) > 50_000 || strings.Count(err.Error(), "\n") > 100 {
		t.Fatal(len(errs), "errors")
	}
}

func TestTheSchemaAcceptsAFileAndRefusesATypo(t *testing.T) {
	schema, err := Schema().Resolve(nil)
	testkit.Must(t, err)
	good := hashed(`{"keys": [{"id": 7, "sha256": "<one>", "expires": "2027-06-01", "policies": ["api"],
		"limits": {"a.b": 1, "a.c": "unlimited", "a.d": {"limit": 1, "burst": 2}}}], "accounts": {"x": {"plan": "pro"}}}`)
	for _, typo := range []string{"", "sha256", "unlimited", "burst", "plan"} {
		text := good
		if typo != "" {
			text = strings.Replace(good, typo, typo+"x", 1)
		}
		var value map[string]any
		testkit.Must(t, json.Unmarshal([]byte(text), &value))
		_, loadErr := parse(text)
		if err := schema.Validate(value); (err == nil) != (typo == "") || (loadErr == nil) != (typo == "") {
			t.Errorf("%q: %v, %v", typo, err, loadErr)
		}
	}
}

// many is a file of n keys, five to an account, where key-N has the secret secret-N.
func many(n int) string {
	var text strings.Builder
	text.WriteString("keys:\n")
	for i := range n {
		fmt.Fprintf(&text, "  - {id: key-%d, account: acct-%d, sha256: %s}\n", i, i/5, DigestOf(fmt.Sprint("secret-", i)))
	}
	return text.String()
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestALargeSetIsCompactAndFindsEveryKey(t *testing.T) {
	const n = 50_000 // past what is parsed at once
	path := write(t, t.TempDir()+"/keys.yaml", many(n))
	before := liveBytes()
	set, err := Load(path)
	testkit.Must(t, err)
	each := (liveBytes() - before) / n
	if t.Logf("%d bytes a key", each); each > 170 {
		t.Error("too many")
	}
	for i := range n {
		id := fmt.Sprint("key-", i)
		if key, _ := set.Find(DigestOf(fmt.Sprint("secret-", i))); key == nil || key.ID != id || !reflect.DeepEqual(set.ByID(id), key) {
			t.Fatalf("%s: got %+v", id, key)
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			path := write(b, b.TempDir()+"/keys.yaml", many(n))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Load(path); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkIdentify(b *testing.B) {
	const n = 100_000
	directory := Directory{Set: mustParse(b, many(n))}
	for prefix, want := range map[string]error{"secret": nil, "made-up": ErrUnknown} {
		secrets := make([]string, n)
		for i := range secrets {
			secrets[i] = fmt.Sprint(prefix, "-", i)
		}
		b.Run(prefix, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if _, err := directory.Identify(b.Context(), secrets[i*7919%n], Source{}, today); !errors.Is(err, want) {
					b.Fatal(err)
				}
			}
		})
	}
}
