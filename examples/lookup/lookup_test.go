//go:build !short

package main

import (
	"database/sql"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// A deployment is the example's cupo.yaml and backend, behind a real Envoy.
type deployment struct {
	*testing.T
	*stack.Stack
	db *sql.DB
}

func deploy(t *testing.T) deployment {
	db, err := open(t.Context(), filepath.Join(t.TempDir(), "keys.db"))
	testkit.Must(t, err)
	t.Cleanup(func() { db.Close() })
	server := httptest.NewServer(backend(db, token))
	t.Cleanup(server.Close)
	config, err := os.ReadFile("cupo.yaml")
	testkit.Must(t, err)
	quicker := strings.NewReplacer("http://127.0.0.1:8081", server.URL, "ttl: 30s", "ttl: 200ms", "timeout: 100ms", "timeout: 5s")
	return deployment{t, stacktest.Start(t, stack.Options{
		Config: quicker.Replace(string(config)),
		Keys:   "keys: []\n",
		Files:  map[string]string{"lookup.token": token + "\n"},
	}), db}
}

func (d deployment) issue(id, account, plan string) string {
	d.Helper()
	secret, err := issue(d.Context(), d.db, id, account, plan)
	testkit.Must(d.T, err)
	return secret
}

// get is the status, the limit in force and the body, on one line.
func (d deployment) get(secret string) string {
	d.Helper()
	response := testkit.Get(d.T, d.URL()+"/v1/orders", "X-API-Key", secret)
	return fmt.Sprintf("%d limit=%s %s", response.Status, response.Header.Get("RateLimit-Limit"), response.Body)
}

func (d deployment) expect(secret, want string) {
	d.Helper()
	if got := d.get(secret); !strings.Contains(got, want) {
		d.Fatalf("got %s, want %s", got, want)
	}
}

func (d deployment) await(secret, want string) {
	d.Helper()
	testkit.Eventually(d.T, "a reply with "+want, func() bool { return strings.Contains(d.get(secret), want) })
}

func TestKeysAndPlansComeFromTheDatabase(t *testing.T) {
	d := deploy(t)
	secret := d.issue("acme-prod", "acme", "free")
	for range 5 {
		d.expect(secret, `"key":"acme-prod","account":"acme","plan":"free"`)
	}
	d.expect(secret, "429 limit=5 ")
	d.expect("made-up", "401 limit= ")

	d.issue("acme-cron", "acme", "pro")
	d.await(secret, "200 limit=300 ")
	testkit.Must(d.T, revoke(d.Context(), d.db, "acme-prod"))
	d.await(secret, "401 ")
}

func TestTheKeysFileOverridesTheDatabase(t *testing.T) {
	d := deploy(t)
	secret := d.issue("acme-prod", "acme", "pro")
	d.expect(secret, "200 limit=300 ")
	_, err := d.Cupo(d.Context(), "", "keys", "limit", "acme-prod", "api.key=900", "--keys", stack.KeysFile, "--config", stack.ConfigFile)
	testkit.Must(d.T, err)
	d.await(secret, "200 limit=900 ")
	_, err = d.Cupo(d.Context(), "", "keys", "revoke", "acme-prod", "--keys", stack.KeysFile, "--looked-up")
	testkit.Must(d.T, err)
	d.await(secret, "401 ")
}

func TestKnownKeysWorkWhileTheDatabaseIsDown(t *testing.T) {
	d := deploy(t)
	known, unseen := d.issue("known", "acme", "pro"), d.issue("unseen", "acme", "pro")
	d.expect(known, "200 ")
	testkit.Must(d.T, d.db.Close())
	for range 20 { // five times the ttl
		d.expect(known, "200 limit=300 ")
		time.Sleep(50 * time.Millisecond)
	}
	d.expect(unseen, "503 limit= ")
	d.expect("made-up", "503 limit= ")
}
