//go:build !short

package faults

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	cupoconfig "github.com/cupo-ratelimit/cupo/extauthz/config"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
)

// These files use every field of the first release, and written-keys.yaml is as
// its cupo keys left it. They are never edited: every later release must read them.
const firstRelease = "testdata/v1/"

func fixture(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(firstRelease + name)
	testkit.Must(t, err)
	return string(text)
}

func TestKeysFilesOfTheFirstReleaseLoadWithTheirValues(t *testing.T) {
	day := func(t time.Time) string {
		return strings.TrimPrefix(t.UTC().Format(time.RFC3339), "0001-01-01T00:00:00Z")
	}
	const full = "full acme pro [api] 2101-06-01T00:00:00Z {120 0 false} {0 0 true} {5 8 false} {9000 0 false}"
	const rotated = "rotated acme [api] 2101-06-01T00:00:00Z {120 0 false} {0 0 true}"
	for _, c := range []struct{ file, secret, want string }{
		{"keys.yaml", stack.SecretOf("plain"), "plain []"},
		{"keys.yaml", stack.SecretOf("full"), full},
		{"keys.yaml", stack.SecretOf("former"), full + " 2100-01-01T12:00:00Z"},
		{"written-keys.yaml", "cupo_ZNQHLCHAPBU6Q4UJXCFU4TNTMR", rotated},
		{"written-keys.yaml", "cupo_EZSEXI2FOTDRQD5PQZQJ2RTDVP", rotated + " 2027-01-03T17:26:20Z"},
		{"written-keys.yaml", stack.SecretOf("imported"), "imported globex []"},
	} {
		set, err := keys.Load(firstRelease + c.file)
		testkit.Must(t, err)
		k, until := set.Find(keys.DigestOf(c.secret))
		if k == nil {
			t.Fatalf("%s: no key for %q", c.file, c.want)
		}
		got := []string{k.ID, k.Account, k.Plan, fmt.Sprint(k.Policies), day(k.Expires)}
		for _, name := range []string{"api.key", "api.writes", "api.search", "api.account"} {
			for _, limits := range []keys.Limits{k.Limits, k.AccountLimits} {
				if q, ok := limits[name]; ok {
					got = append(got, fmt.Sprintf("{%d %d %t}", q.Limit, q.Burst, q.Unlimited))
				}
			}
		}
		if got := strings.Join(strings.Fields(strings.Join(append(got, day(until)), " ")), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.file, got, c.want)
		}
	}
	for file, id := range map[string]string{"keys.yaml": "old", "written-keys.yaml": "gone"} {
		set, err := keys.Load(firstRelease + file)
		testkit.Must(t, err)
		if k := set.ByID(id); k == nil || !k.Revoked {
			t.Errorf("%s: %s is %+v, want it revoked", file, id, k)
		}
	}
}

func TestTheConfigurationOfTheFirstReleaseLoadsWithItsValues(t *testing.T) {
	set, err := cupoconfig.Load(firstRelease + "cupo.yaml")
	testkit.Must(t, err)
	var got []string
	for _, p := range set.Policies {
		got = append(got, fmt.Sprint(p.Name, " ", p.NeedsKey, p.Shadow, " ", p.OnStoreError))
		for _, l := range p.Limits {
			got = append(got, fmt.Sprintf("  %s %v %d %s %s %t", l.Name, l.PerNames(), l.Quota.Limit, l.Window, l.Meter.Algorithm(), l.Shadow))
		}
	}
	want := []string{
		"api true false deny",
		"  key [key] 300 1h first-request false",
		"  account [account] 600 1h sliding false",
		"  writes [key] 1 1h first-request false",
		"  search [key] 10 1d bucket false",
		"  order [account param:id] 1 1h first-request true",
		"  month [account] 100000 1mo calendar false",
		"guests false false local",
		"  ip [ip] 60 1h first-request false",
		"login false false allow",
		"  monthly [global] 5 1mo calendar false",
		"trial false true local",
		"  agent [header:user-agent method] 1 1w sliding false",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the policies are:\n%s", strings.Join(got, "\n"))
	}
	if want := (lookup.Config{URL: lookupURL, Token: "example-token", Send: "secret", TTL: 45 * time.Second, Stale: 2 * time.Hour, Timeout: 150 * time.Millisecond}); *set.Lookup != want {
		t.Errorf("lookup is %+v", *set.Lookup)
	}
}

const lookupURL = "http://127.0.0.1:8081/keys"

// The fields that the tests above can't read back show here, in replies.
func TestTheFilesOfTheFirstReleaseServeAsTheyDid(t *testing.T) {
	t.Parallel()
	backend := httptest.NewServer(http.NotFoundHandler())
	defer backend.Close()
	s := start(t, stack.Options{
		Config: strings.Replace(fixture(t, "cupo.yaml"), lookupURL, backend.URL, 1), Keys: fixture(t, "keys.yaml"),
		Files:    map[string]string{"lookup.token": fixture(t, "lookup.token")},
		Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "key=%q", r.Header.Get("X-Api-Key")) }),
	})
	as := func(id string) []string { return []string{"X-Api-Key", stack.SecretOf(id)} }
	kolkata := time.FixedZone("", 330*60)
	year, month, _ := time.Now().In(kolkata).Date()
	monthEnd := fmt.Sprint("X-Ratelimit-Reset: ", time.Date(year, month+1, 1, 0, 0, 0, 0, kolkata).Unix())

	for _, c := range []struct {
		request string
		headers []string
		want    []string // each is in the reply
	}{
		{"GET /export", as("plain"), []string{" 200 ", "Ratelimit-Remaining: 290", `"account";r=599`, "X-Resource: key", `key=""`}},
		{"GET /quota", as("plain"), []string{" 200 ", "Ratelimit-Remaining: 290"}},
		{"GET /search/a", as("plain"), []string{"Ratelimit-Limit: 50", "X-Resource: search"}},
		{"GET /search/a", as("planned"), []string{"Ratelimit-Limit: 70", `"key";q=400`, `"account";q=9000`}},
		{"POST /orders/1", as("plain"), []string{" 200 "}},
		{"GET /orders/1", as("plain"), []string{" 200 "}},
		{"POST /orders/2", as("plain"), []string{" 429 ", `{"why":"Only 1 write"}`}},
		{"GET /", as("barred"), []string{" 403 ", `{"why":"barred"}`}},
		{"GET /", []string{"Authorization", "Basic OnNlY3JldC1vZi1mdWxsLTAxMjM0NTY3ODlhYmNkZWY="}, []string{"Ratelimit-Limit: 120"}},
		{"GET /", as("made-up"), []string{" 401 ", `{"why":"who"}`}},
		{"GET /", []string{"X-Forwarded-For", "198.51.100.1"}, []string{" 200 ", "Ratelimit-Limit: 7"}},
		{"GET /", []string{"X-Forwarded-For", "192.0.2.7"}, []string{" 403 "}},
		{"OPTIONS /", []string{"X-Forwarded-For", "192.0.2.7", "Origin", "https://example.org", "Access-Control-Request-Method", "GET"}, []string{" 200 "}},
		{"POST /login", []string{"Host", "api.example.com", "X-App", "web"}, []string{"X-Ratelimit-Limit: 5", "Ratelimit-Policy: 5;", monthEnd}},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		request, err := http.NewRequestWithContext(t.Context(), method, s.URL()+path, nil)
		testkit.Must(t, err)
		for pair := range slices.Chunk(c.headers, 2) {
			request.Header.Set(pair[0], pair[1])
		}
		request.Host = request.Header.Get("Host")
		var reply string
		// The lookup's 150 ms may be too short for a busy machine.
		testkit.Eventually(t, "a reply that is not a 503", func() bool { reply = dump(t, request); return !strings.HasPrefix(reply, " 503 ") })
		for _, want := range c.want {
			if !strings.Contains(reply, want) {
				t.Errorf("%s with %q lacks %q:\n%s", c.request, c.headers, want, reply)
			}
		}
	}
}

func dump(t *testing.T, request *http.Request) string {
	t.Helper()
	response, err := httpClient.Do(request)
	testkit.Must(t, err)
	defer response.Body.Close()
	var text strings.Builder
	fmt.Fprintf(&text, " %s\n", response.Status)
	testkit.Must(t, response.Header.Write(&text))
	_, err = io.Copy(&text, response.Body)
	testkit.Must(t, err)
	return text.String()
}
