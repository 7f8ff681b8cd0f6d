package keys

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// versionOf is a directory with these files.
func versionOf(texts ...string) (*Version, error) {
	var files []*yamlfile.File
	for i, text := range texts {
		files = append(files, yamlfile.New(fmt.Sprintf("keys/%d.yaml", i), []byte(text)))
	}
	return parseVersion(files...)
}

func mustVersion(t *testing.T, texts ...string) *Version {
	t.Helper()
	v, err := versionOf(texts...)
	testkit.Must(t, err)
	return v
}

// blocks is n keys in block style, whose ids start with prefix.
func blocks(prefix string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "  - id: %s%d\n    sha256: %s\n", prefix, i, DigestOf(fmt.Sprint(prefix, i)))
	}
	return text.String()
}

func TestNoCutOfAFileRevivesAKeyOrDropsMostOfThem(t *testing.T) {
	clean := "keys:\n" + blocks("a", 21) + blocks("revoked", 1) + "    revoked: true\n" + blocks("expired", 1) + "    expires: 2020-01-01 # gone\n" + blocks("b", 2)
	for _, text := range []string{clean, strings.ReplaceAll(clean, "\n", "\r\n")} {
		inForce, rejected := mustVersion(t, text), 0
		for size := range len(text) {
			cut, err := versionOf(text[:size])
			if err != nil {
				continue
			}
			harmful := inForce.Len()-cut.Len() >= 20
			for _, secret := range []string{"revoked0", "expired0"} {
				_, err := Directory{Set: cut.Set}.Identify(t.Context(), secret, Source{}, today)
				harmful = harmful || err == nil
			}
			// An id that is cut in two counts as dropped, which may tip the balance.
			if err = cut.CutShort(inForce, false, today); harmful != (err != nil) && (harmful || inForce.Len()-cut.Len() != 19) {
				t.Errorf("cut after %q: got %v", text[max(0, size-20):size], err)
			}
			if err != nil {
				rejected++
			}
		}
		if rejected == 0 {
			t.Error("no cut was rejected")
		}
	}
}

func TestOnlyAFileThatLooksCutShortIsHeldBack(t *testing.T) {
	start, other := "keys:\n"+blocks("a", 10), "keys:\n"+blocks("other", 500)
	whole := start + blocks("b", 30)
	for name, c := range map[string]struct {
		before, after []string
		hasLookup     bool
		want          string
	}{
		"most keys":               {[]string{whole}, []string{start}, false, "keys/0.yaml: looks cut short: it is only the start of the version in force, and would drop 30 of its 40 keys; restore the rest, or send SIGHUP"},
		"one file of a directory": {[]string{other, whole}, []string{other, start}, false, "keys/1.yaml: looks cut short"},
		"several small files":     {[]string{"keys:\n" + blocks("a", 15), "keys:\n" + blocks("b", 15)}, []string{"keys:\n", "keys:\n"}, false, "30 of 30 keys"},
		"a looked-up revocation":  {[]string{start + "  - {id: x, revoked: true}\n"}, []string{start}, true, `key "x" in again`},

		"the same, with no lookup": {[]string{start + "  - {id: x, revoked: true}\n"}, []string{start}, false, ""},
		"under twenty":             {[]string{start + blocks("b", 19)}, []string{start}, false, ""},
		"half":                     {[]string{whole + blocks("c", 40)}, []string{whole}, false, ""},
		"keys from the top":        {[]string{whole}, []string{"keys:\n" + blocks("b", 3)}, false, ""},
		"all keys, as meant":       {[]string{whole}, []string{"keys: []"}, false, ""},
		"with a revocation":        {[]string{whole}, []string{start + "    revoked: true"}, false, ""},
		"moved to another file":    {[]string{whole}, []string{start, "keys:\n" + blocks("b", 30)}, false, ""},
		"a file removed":           {[]string{start, other}, []string{start}, false, ""},
		"restored in words":        {[]string{start + "    revoked: true\n"}, []string{start + "    revoked: false"}, false, ""},
		"restored in braces":       {[]string{hashed("keys: [{id: a, sha256: <one>, revoked: true}]")}, []string{hashed("keys: [{id: a, sha256: <one>}]")}, false, ""},
	} {
		err := mustVersion(t, c.after...).CutShort(mustVersion(t, c.before...), c.hasLookup, today)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestChangesCountTheIDsThatCameAndWent(t *testing.T) {
	before := mustParse(t, "keys: [{id: z}, {id: b}, {id: c}, {id: d, revoked: true}, {id: a}, {id: f, revoked: true}]")
	after := mustParse(t, "keys: [{id: b}, {id: f}, {id: c, revoked: true}, {id: d, revoked: true}, {id: e}]")
	if got := after.Since(before); got != (Changes{Added: 1, Removed: 2, Revoked: 1, Reinstated: 1}) {
		t.Errorf("got %+v", got)
	}
}
