//go:build !short

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// hourly lets no window turn while a test runs, and /quota shows the count without changing it.
const hourly = `default: api
policies:
  api:
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 10, window: 1h}
    costs: [{match: {paths: [/quota]}, cost: 0}]
`

func keysCommand(t *testing.T, s *stack.Stack, stdin string, args ...string) string {
	t.Helper()
	return strings.TrimSuffix(stacktest.Cupo(t, s, stdin, append(append([]string{"keys"}, args...), "--keys", stack.KeysFile)...), "\n")
}

func TestAKeyIsAddedRaisedRotatedAndRevokedWithNoRestart(t *testing.T) {
	t.Parallel()
	const comment = "# Ask support before editing.\n"
	s := ownStack(t, stack.Options{Config: hourly, Keys: comment + stack.KeysYAML(keyOnItsOwn), Replicas: 2})
	testkit.Must(t, os.Chmod(s.Path(stack.KeysFile), 0o640))
	holder := func(secret string) caller { return as(t, s, stack.Key{Secret: secret}) }

	secret := keysCommand(t, s, "", "add", "acme-prod", "--account", "acme")
	first := holder(secret)
	first.awaitOnEveryReplica("/quota", 200, "RateLimit-Remaining: 10")
	first.get("/").want(200).wantUpstream("X-Cupo-Key: acme-prod", "X-Cupo-Account: acme")
	first.allows(9, "/")
	if id := keysCommand(t, s, secret+"\n", "find"); id != "acme-prod" {
		t.Errorf("find printed %q", id)
	}
	if list := keysCommand(t, s, "", "list"); !strings.Contains(list, "acme-prod") || strings.Contains(list, secret) {
		t.Errorf("list printed %q", list)
	}

	for range 40 {
		first.get("/").wantRefusal(10)
	}
	keysCommand(t, s, "", "limit", "acme-prod", "api.key=20", "--config", stack.ConfigFile)
	first.awaitOnEveryReplica("/quota", 200, "RateLimit-Limit: 20", "RateLimit-Remaining: 10")
	first.spend(4, http.MethodGet, "/")

	second := holder(keysCommand(t, s, "", "rotate", "acme-prod", "--overlap", "24h"))
	second.awaitOnEveryReplica("/quota", 200, "RateLimit-Remaining: 6")
	first.get("/").want(200, "RateLimit-Remaining: 5")

	third := holder(keysCommand(t, s, "", "rotate", "acme-prod", "--overlap", "0"))
	third.awaitOnEveryReplica("/quota", 200, "RateLimit-Remaining: 5")
	second.get("/").want(401)
	third.allows(5, "/").wantRefusal(20)

	keysCommand(t, s, "", "revoke", "acme-prod")
	third.awaitOnEveryReplica("/", 401)
	first.get("/").want(401)
	as(t, s, keyOnItsOwn).get("/").want(200)

	text, err := os.ReadFile(s.Path(stack.KeysFile))
	testkit.Must(t, err)
	info, err := os.Stat(s.Path(stack.KeysFile))
	testkit.Must(t, err)
	if !strings.HasPrefix(string(text), comment) || strings.Contains(string(text), stack.Hash(secret)) || info.Mode().Perm() != 0o640 {
		t.Errorf("want the comment, mode 0640 and no revoked hash, got mode %s and\n%s", info.Mode(), text)
	}
}

func TestImportedKeysAndKeysAddedAtOnceAllWork(t *testing.T) {
	t.Parallel()
	s := ownStack(t, stack.Options{Config: hourly, Keys: stack.KeysYAML(keyOnItsOwn)})
	plain, hashed := key("007", "acme", ""), key("hashed", "", "")
	keysCommand(t, s, "\ufeff"+plain.ID+","+plain.Secret+",acme\r\n", "import")
	keysCommand(t, s, hashed.ID+","+strings.ToUpper(stack.Hash(hashed.Secret))+"\n", "import", "--hashed")

	added := make([]stack.Key, 8)
	var all sync.WaitGroup
	for i := range added {
		all.Go(func() {
			id := fmt.Sprint("racer", i)
			secret, err := s.Cupo(t.Context(), "", "keys", "add", id, "--keys", stack.KeysFile)
			if err != nil {
				t.Error(err)
			}
			added[i] = stack.Key{ID: id, Secret: strings.TrimSpace(secret)}
		})
	}
	all.Wait()
	for _, k := range append([]stack.Key{plain, hashed}, added...) {
		as(t, s, k).awaitOnEveryReplica("/quota", 200)
		as(t, s, k).get("/").want(200, "RateLimit-Remaining: 9").wantUpstream("X-Cupo-Key: " + k.ID)
	}
}

func TestAKeyStopsWorkingWhenItExpiresThoughNoFileChanges(t *testing.T) {
	t.Parallel()
	s := ownStack(t, stack.Options{Config: hourly, Keys: stack.KeysYAML(keyOnItsOwn)})
	end := time.Now().Add(8 * time.Second).Truncate(time.Second)
	brief := key("brief", "", "expires: "+end.Format(time.RFC3339))
	testkit.Must(t, s.WriteFile(stack.KeysFile, stack.KeysYAML(brief)))
	as(t, s, brief).awaitOnEveryReplica("/quota", 200)
	time.Sleep(time.Until(end))
	as(t, s, brief).get("/quota").want(401)
}

func TestKeysComeFromEveryFileOfADirectory(t *testing.T) {
	t.Parallel()
	keys := accountKeys(0)
	s := ownStack(t, stack.Options{Config: hourly, Flags: []string{"--keys", "keys"}, Files: map[string]string{
		"keys/a.yaml": stack.KeysYAML(keys[0]),
		"keys/b.yaml": stack.KeysYAML(keys[1]) + "accounts: {account0: {limits: {api.key: 3}}}\n",
	}})
	as(t, s, keys[0]).allows(3, "/")
	as(t, s, keys[1]).get("/").want(200)

	testkit.Must(t, s.WriteFile("keys/c.yaml", stack.KeysYAML(keys[2])))
	as(t, s, keys[2]).awaitOnEveryReplica("/quota", 200)
	testkit.Must(t, os.Remove(s.Path("keys/a.yaml")))
	as(t, s, keys[0]).awaitOnEveryReplica("/quota", 401)
	stacktest.Cupo(t, s, "", "keys", "revoke", keys[1].ID, "--keys", "keys")
	as(t, s, keys[1]).awaitOnEveryReplica("/quota", 401)
}

func TestFilesAsPeopleSaveAndTypeThemMeanTheSame(t *testing.T) {
	t.Parallel()
	k := key("12345", "", "")
	config, err := json.MarshalIndent(json.RawMessage(`{"default": "api", "policies": {"api": {"algorithm": "sliding", "headers": ["ratelimit", "policy"],
		"limits": [{"name": "writes", "per": "key", "limit": 2, "window": "60s", "match": {"methods": ["post"]}}]}}}`), "", "\t")
	testkit.Must(t, err)
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	s := ownStack(t, stack.Options{
		Config: windows(string(config)),
		Keys:   windows("keys:\n  - id: 12345\n    sha256: " + strings.ToUpper(stack.Hash(k.Secret)) + "\n"),
	})
	c := as(t, s, k)
	c.spend(2, http.MethodPost, "/").want(200, "RateLimit-Policy: 2;w=60").wantUpstream("X-Cupo-Key: 12345")
	c.post("/").wantRefusal(2)

	added := as(t, s, stack.Key{Secret: keysCommand(t, s, "", "add", "next")})
	added.awaitOnEveryReplica("/", 200)
	c.post("/").wantRefusal(2)
}
