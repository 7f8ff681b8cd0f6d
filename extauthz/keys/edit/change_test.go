package edit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

func file(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keys.yaml")
	testkit.WriteFile(t, path, text)
	return path
}

func add(path, id string) error {
	_, err := Add(path, NewKey{ID: id, Digest: keys.DigestOf(id)})
	return err
}

func limit(path, id string) error {
	return Limit(path, LimitChange{ID: id, Set: keys.Limits{"api.key": {Limit: 5}}, Check: func(*keys.Set) yamlfile.Errors { return nil }})
}

// A style is a way to write a file: what comes before, in, between and after its entries.
type style struct{ head, entry, between, tail string }

var styles = map[string]style{
	"lines":   {"# all\nkeys:\n", "  - {id: key-%d, sha256: %s} # one\n", "", "accounts:\n  a: {plan: p}\n"},
	"blocks":  {"accounts: {}\r\nkeys:\r\n", "- sha256: '%[2]s' # one\r\n  id: key-%[1]d", "\r\n", ""},
	"flow":    {"keys: [\n", "  {id: key-%d, sha256: %s}, # one\n", "", "]\n"},
	"JSON":    {`{"keys":[`, `{"id":"key-%d","sha256":"%s"}`, ",", `],"accounts":{}}`},
	"pretty":  {"{\n  \"keys\": [\n", "    {\n      \"id\": \"key-%d\",\n      \"sha256\": \"%s\"\n    }", ",\n", "\n  ]\n}\n"},
	"aliases": {"accounts: {a: {limits: &gold {api.other: 1}}}\nkeys:\n", "  - {id: key-%d, sha256: %s, limits: *gold}\n", "", "...\n"},
}

func (s style) text(n int) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(s.entry, i, keys.DigestOf(fmt.Sprint("key-", i)))
	}
	return s.head + strings.Join(entries, s.between) + s.tail
}

func TestEveryEditWorksInEveryPartOfEveryStyle(t *testing.T) {
	const n = 1500 // several parts
	for name, style := range styles {
		t.Run(name, func(t *testing.T) {
			original := style.text(n)
			path := file(t, original)
			for _, id := range []string{"key-0", "key-1499"} {
				testkit.Must(t, limit(path, id))
				_, err := Rotate(path, id, keys.DigestOf("new"+id), time.Hour)
				testkit.Must(t, err)
				testkit.Must(t, Revoke(path, id, false))
			}
			testkit.Must(t, limit(path, "key-900"))
			testkit.Must(t, add(path, "new"))

			set, err := keys.Load(path)
			testkit.Must(t, err)
			if old, _ := set.Find(keys.DigestOf("key-0")); old != nil || set.Len() != n+1 || !set.ByID("key-1499").Revoked || set.ByID("key-900").Limits["api.key"].Limit != 5 {
				t.Error("an edit was lost")
			}
			got := testkit.ReadFile(t, path)
			if strings.Count(got, "#") != strings.Count(original, "#") {
				t.Error("a comment was lost")
			}
			if middle := original[len(original)/10 : len(original)/2]; !strings.Contains(got, middle) {
				t.Error("other entries were rewritten")
			}
		})
	}
}

func TestAnOverlapOnlyEverShortensAnOldSecretsLife(t *testing.T) {
	path := file(t, styles["lines"].text(1))
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		for _, step := range []struct {
			secret  string
			overlap time.Duration
			ends    map[string]time.Duration
		}{
			{"second", 2 * time.Hour, map[string]time.Duration{"key-0": 2 * time.Hour}},
			{"third", 9 * time.Hour, map[string]time.Duration{"key-0": 2 * time.Hour, "second": 9 * time.Hour}},
			{"fourth", 3 * time.Hour, map[string]time.Duration{"key-0": 2 * time.Hour, "second": 3 * time.Hour, "third": 3 * time.Hour}},
			{"fifth", 0, map[string]time.Duration{"key-0": 0, "second": 0, "third": 0, "fourth": 0}},
		} {
			_, err := Rotate(path, "key-0", keys.DigestOf(step.secret), step.overlap)
			testkit.Must(t, err)
			set, err := keys.Load(path)
			testkit.Must(t, err)
			works := func(secret string, after time.Duration) bool {
				key, err := keys.Directory{Set: set}.Identify(t.Context(), secret, keys.Source{}, start.Add(after))
				return err == nil && key.KeySubject == keys.Subject("key-0")
			}
			for old, end := range step.ends {
				if works(old, end) || end > 0 && !works(old, end-1) || !works(step.secret, end) {
					t.Errorf("after the rotation to %s, %s does not end at %v", step.secret, old, end)
				}
			}
		}
	})
}

func TestAnEditThatWouldReachAnotherKeyIsRefused(t *testing.T) {
	const text = "keys:\n  - &a {id: a, limits: &gold {api.key: 1}}\n  - {id: b, limits: *gold}\n  - {<<: *a, id: c}\n"
	path := file(t, text)
	for _, err := range []error{limit(path, "a"), Revoke(path, "a", false)} {
		if err == nil || !strings.Contains(err.Error(), "through a YAML anchor") || testkit.ReadFile(t, path) != text {
			t.Error(err)
		}
	}
	testkit.Must(t, errors.Join(limit(path, "b"), limit(path, "c"), Revoke(path, "c", false)))
}

func TestAnEditKeepsTheModeTheOwnerAndALink(t *testing.T) {
	path, link := file(t, "keys: []\n"), filepath.Join(t.TempDir(), "link")
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 { // only root can give a file away
		uid, gid = 12345, 23456
	}
	relative, err := filepath.Rel(filepath.Dir(link), path)
	testkit.Must(t, errors.Join(err, os.Chown(path, uid, gid), os.Chmod(path, 0o464), os.Symlink(relative, link)))
	testkit.Must(t, add(link, "new"))
	info, err := os.Stat(path)
	testkit.Must(t, err)
	owner := info.Sys().(*syscall.Stat_t)
	if target, _ := os.Readlink(link); target != relative || info.Mode() != 0o464 || int(owner.Uid) != uid || int(owner.Gid) != gid || !strings.Contains(testkit.ReadFile(t, path), "new") {
		t.Errorf("link to %q, mode %v, owner %d:%d", target, info.Mode(), owner.Uid, owner.Gid)
	}
}

func TestANewFileIsPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.yaml")
	testkit.Must(t, add(path, "first"))
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Error(info, err)
	}
}

func TestASaveFromAnEditorMeanwhileIsNotOverwritten(t *testing.T) {
	const saved = "keys: [{id: a, revoked: true}]"
	path := file(t, "keys: [{id: a}]")
	err := Limit(path, LimitChange{ID: "a", Set: keys.Limits{"api.key": {Limit: 5}}, Check: func(*keys.Set) yamlfile.Errors {
		testkit.Must(t, os.WriteFile(path, []byte(saved), 0o600))
		return nil
	}})
	if err == nil || testkit.ReadFile(t, path) != saved {
		t.Error(err)
	}
}

// Whatever the file, an edit either does its job or leaves the file alone.
func FuzzRevoke(f *testing.F) {
	for _, style := range styles {
		f.Add(style.text(2))
	}
	f.Fuzz(func(t *testing.T, text string) {
		path := file(t, text)
		if Revoke(path, "key-1", true) != nil {
			if testkit.ReadFile(t, path) != text {
				t.Fatal("a failed edit changed the file")
			}
		} else if set, err := keys.Load(path); err != nil || !set.ByID("key-1").Revoked {
			t.Fatal(err)
		}
	})
}

func BenchmarkAddTo100000(b *testing.B) {
	path := file(b, styles["lines"].text(100_000))
	for i := 0; b.Loop(); i++ {
		testkit.Must(b, add(path, fmt.Sprint("new-", i)))
	}
}
