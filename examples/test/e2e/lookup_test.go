//go:build !short

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

const lookupToken = "token-of-the-backend"

// backend is the API owner's own store of keys.
type backend struct {
	mu      sync.Mutex
	entries map[string]string // by the whole question, as {"sha256": …} or {"secret": …} asks it
	asked   map[string]int
	down    bool
	delay   time.Duration

	answering, mostAtOnce int
}

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var fields map[string]string
	if json.NewDecoder(r.Body).Decode(&fields) != nil || r.Method != http.MethodPost || r.Header.Get("Authorization") != "Bearer "+lookupToken {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	question := fmt.Sprint(fields)
	b.mu.Lock()
	b.asked[question]++
	entry, down, delay := b.entries[question], b.down, b.delay
	b.answering++
	b.mostAtOnce = max(b.mostAtOnce, b.answering)
	b.mu.Unlock()

	time.Sleep(delay)
	b.change(func() { b.answering-- })
	switch {
	case down:
		w.WriteHeader(http.StatusInternalServerError)
	case entry == "":
		w.WriteHeader(http.StatusNotFound)
	default:
		fmt.Fprint(w, entry)
	}
}

func (b *backend) change(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

func (b *backend) timesAsked(question string) (n int) {
	b.change(func() { n = b.asked[question] })
	return n
}

func byHash(k stack.Key) string { return fmt.Sprint(map[string]string{"sha256": stack.Hash(k.Secret)}) }

// withLookup starts a stack that asks a backend holding these entries.
func withLookup(t *testing.T, settings, keysFile string, entries map[string]string) (*stack.Stack, *backend) {
	t.Helper()
	t.Parallel()
	if !strings.Contains(settings, "timeout") {
		settings += ", timeout: 10s"
	}
	b := &backend{entries: entries, asked: map[string]int{}}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	return ownStack(t, stack.Options{
		Keys:  keysFile,
		Files: map[string]string{"lookup.token": lookupToken + "\n"},
		Config: hourly + "plans: {pro: {api.key: 30}}\ntrusted_hops: 1\n" +
			fmt.Sprintf("lookup: {url: %q, token_file: lookup.token, %s}\n", server.URL, settings),
	}), b
}

var (
	customer = key("customer", "", "")
	madeUp   = key("made-up", "", "")
)

func TestALookedUpKeyIsAskedForOnceAndGetsItsAccountsPlan(t *testing.T) {
	s, b := withLookup(t, "ttl: 1h", "", map[string]string{
		byHash(customer):   `{"id": "customer", "account": "acme", "account_settings": {"plan": "pro"}}`,
		byHash(expiredKey): `{"id": "expired", "expires": "2020-01-01"}`,
	})
	b.change(func() { b.delay = 200 * time.Millisecond })
	wantEachRemainingOnce(t, inParallel(50, 50, func(int) reply { return as(t, s, customer).get("/") }), 30)
	as(t, s, customer).get("/quota").want(200).wantUpstream("X-Cupo-Key: customer", "X-Cupo-Account: acme", "X-Cupo-Plan: pro")
	for range 5 {
		as(t, s, madeUp).get("/").want(401).wantNoLimits()
		as(t, s, expiredKey).get("/").want(401)
	}
	if known, unknown := b.timesAsked(byHash(customer)), b.timesAsked(byHash(madeUp)); known != 1 || unknown != 1 {
		t.Errorf("asked %d times about a known key and %d about an unknown one, want once each", known, unknown)
	}
}

func TestWhileTheBackendIsDownKnownKeysWorkForStaleAndOthersGet503(t *testing.T) {
	const ttl, stale = time.Second, 6 * time.Second
	s, b := withLookup(t, fmt.Sprintf("ttl: %s, stale: %s", ttl, stale), stack.KeysYAML(keyOnItsOwn),
		map[string]string{byHash(customer): `{"id": "customer"}`})
	c := as(t, s, customer)
	loaded := c.get("/quota").want(200)
	b.change(func() { b.down = true })
	as(t, s, madeUp).get("/").want(503, "RateLimit-Limit:")
	as(t, s, keyOnItsOwn).get("/").want(200)
	anonymous(t, s).get("/").want(401)

	var r reply
	testkit.Eventually(t, "stale to run out", func() bool {
		r = c.get("/quota")
		return r.status != 200
	})
	if lasted := r.want(503).received.Sub(loaded.sent); lasted < ttl+stale {
		t.Errorf("the key lasted only %s", lasted)
	}

	b.change(func() { b.down = false })
	c.awaitOnEveryReplica("/quota", 200)
	as(t, s, madeUp).awaitOnEveryReplica("/", 401)
}

func TestAKeyRevokedInTheBackendStopsWorkingAfterTheTTL(t *testing.T) {
	question := fmt.Sprint(map[string]string{"secret": customer.Secret})
	s, b := withLookup(t, "send: secret, ttl: 1s, stale: 1h", "", map[string]string{question: `{"id": "customer"}`})
	c := as(t, s, customer)
	c.get("/quota").want(200)
	b.change(func() { clear(b.entries) })
	c.awaitOnEveryReplica("/quota", 401)

	// Being known once must not let it back in when the backend fails.
	b.change(func() { b.down = true })
	testkit.Eventually(t, "the cached 404 to run out", func() bool {
		r := c.get("/quota")
		if r.status != 503 {
			r.want(401)
		}
		return r.status == 503
	})
}

func TestAReplyThatIsNotAKeyEntryIsA503(t *testing.T) {
	replies := []string{`<html>Sign in</html>`, `{}`, `null`, `[]`, `{"id": "a", "expires": "soon"}`, `{"id": "a", "revoked": "perhaps"}`}
	entries := map[string]string{}
	for _, text := range replies {
		entries[byHash(stack.Key{Secret: stack.Hash(text)})] = text
	}
	s, b := withLookup(t, "ttl: 1h", "", entries)
	for _, text := range replies {
		k := stack.Key{Secret: stack.Hash(text)}
		if r := as(t, s, k).get("/"); r.status != 503 || b.timesAsked(byHash(k)) == 0 {
			t.Errorf("for the reply %s, asked for %d times, got %s", text, b.timesAsked(byHash(k)), r)
		}
	}
}

func TestAnEntryInTheFileOverridesALookedUpKeyFieldByField(t *testing.T) {
	s, _ := withLookup(t, "ttl: 1h", "keys: []\n", map[string]string{byHash(customer): `{"id": "customer", "account": "acme"}`})
	c := as(t, s, customer)
	c.allows(10, "/")

	testkit.Must(t, s.WriteFile(stack.KeysFile, "keys: [{id: customer, limits: {api.key: 12}}]\n"))
	c.awaitOnEveryReplica("/quota", 200, "RateLimit-Remaining: 2")
	c.get("/").want(200).wantUpstream("X-Cupo-Account: acme")

	keysCommand(t, s, "", "revoke", "customer")
	c.awaitOnEveryReplica("/quota", 401)
}

func TestAFloodOfMadeUpKeysNeitherSwampsTheBackendNorDisturbsAKnownKey(t *testing.T) {
	const flood = 2000
	s, b := withLookup(t, "ttl: 1h", "", map[string]string{byHash(customer): `{"id": "customer"}`})
	as(t, s, customer).get("/quota").want(200)
	b.change(func() { b.delay = 100 * time.Millisecond })

	strangers := multiplexed(anonymous(t, s))
	for i, r := range inParallel(flood, 1000, func(i int) reply {
		k := customer
		if i%10 != 0 {
			k = key(fmt.Sprint("made-up", i), "", "")
		}
		return strangers[i%len(strangers)].with("X-API-Key", k.Secret).get("/quota")
	}) {
		if i%10 == 0 {
			r.want(200)
		} else if r.status != 503 {
			r.want(401)
		}
	}
	var atOnce int
	b.change(func() { atOnce = b.mostAtOnce })
	if atOnce > 100 || b.timesAsked(byHash(customer)) != 1 {
		t.Errorf("the backend had %d questions at once, and %d about the known key", atOnce, b.timesAsked(byHash(customer)))
	}
}

func TestABackendSlowerThanTheTimeoutStillAdmitsAndRevokes(t *testing.T) {
	s, b := withLookup(t, "ttl: 1s, timeout: 100ms", "", map[string]string{byHash(customer): `{"id": "customer"}`})
	b.change(func() { b.delay = 300 * time.Millisecond })
	c := as(t, s, customer)
	c.get("/quota").want(503)
	c.awaitOnEveryReplica("/quota", 200)
	b.change(func() { clear(b.entries) })
	c.awaitOnEveryReplica("/quota", 401)
	if stacktest.Metric(t, s, "cupo_lookups_late_total") < 2 || !strings.Contains(s.Replicas[0].Log(), "answered after the timeout") {
		t.Error("the late answers were not reported")
	}
}

func TestAnAnswerThatNamesWhatDoesNotExistIsLoggedAndCounted(t *testing.T) {
	plan, limit, policy, exposed := key("plan", "", ""), key("limit", "", ""), key("policy", "", ""), key("exposed", "", "")
	s, _ := withLookup(t, "ttl: 1h", "", map[string]string{
		byHash(customer): `{"id": "customer", "policies": ["api"], "limits": {"api.key": 5}, "account_settings": {"plan": "pro"}}`,
		byHash(plan):     `{"id": "plan", "account": "acme", "account_settings": {"plan": "gold"}}`,
		byHash(limit):    `{"id": "limit", "limits": {"api.kye": 5}}`,
		byHash(policy):   `{"id": "policy", "policies": ["apj"]}`,
		byHash(exposed):  `{"id": "exposed", "account_settings": {"plan": "` + exposed.Secret + `"}}`,
	})
	as(t, s, customer).get("/").want(200, "RateLimit-Limit: 5")
	for _, k := range []stack.Key{plan, limit, exposed} {
		as(t, s, k).get("/").want(200, "RateLimit-Limit: 10")
	}
	as(t, s, policy).get("/").want(403)
	for _, want := range []string{"gold", "api.kye", "apj", "a key's secret"} {
		stacktest.AwaitLog(t, s.Replicas[0], want)
	}
	if got := stacktest.Metric(t, s, "cupo_lookups_mismatched_total"); got != 4 || strings.Contains(s.Replicas[0].Log(), exposed.Secret) {
		t.Errorf("counted %v of 4, or logged a secret", got)
	}
}

func TestAFloodFromOneAddressLeavesLookupsForTheOthers(t *testing.T) {
	entries, customers := map[string]string{}, make([]stack.Key, 40)
	for i := range customers {
		customers[i] = key(fmt.Sprint("customer", i), "", "")
		entries[byHash(customers[i])] = fmt.Sprintf(`{"id": %q}`, customers[i].ID)
	}
	s, b := withLookup(t, "ttl: 1h", "", entries)
	b.change(func() { b.delay = 20 * time.Millisecond })

	var done atomic.Bool
	var sent atomic.Int64
	var flood sync.WaitGroup
	defer flood.Wait()
	defer done.Store(true)
	flooder, deadline := anonymous(t, s).with("X-Forwarded-For", "203.0.113.9"), time.Now().Add(testkit.Timeout)
	for range 64 {
		flood.Go(func() {
			for !done.Load() && time.Now().Before(deadline) {
				again := flooder.with("X-API-Key", fmt.Sprint("made-up", sent.Add(1)))
				for range 4 {
					again.get("/quota")
				}
			}
		})
	}
	testkit.Eventually(t, "the flood to use up its lookups", func() bool { return stacktest.Metric(t, s, "cupo_lookups_turned_away_total") > 500 })
	for _, k := range customers {
		as(t, s, k).with("X-Forwarded-For", freshAddress()).get("/quota").want(200)
	}
}
