package admin

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/metrics"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

const (
	token  = "the-token"
	config = `
default: api
policies:
  api:
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 10, window: 1h}
      - {name: account, per: account, limit: 20, window: 1h}
      - {name: address, per: ip, limit: 1000, window: 1h}
  bulk:
    limits: [{name: rate, per: key, limit: 1, burst: 5, window: 1h, algorithm: bucket, shadow: true}]
plans:
  pro: {api.key: 15}
`
)

// A replica is the admin side of one that counts in its own process. The secret of each key is "s-" and its id.
type replica struct {
	Options
	*Client
	t         *testing.T
	directory keys.Directory
	logged    strings.Builder
}

func newReplica(t *testing.T, lookup keys.Backend) *replica {
	t.Helper()
	policies := &configtest.Parse(t, config).Set
	hash := func(id string) string { return keys.DigestOf("s-" + id).String() }
	set, err := keys.Parse(yamlfile.New("keys.yaml", []byte(`
keys:
  - {id: cron, account: acme, sha256: `+hash("cron")+`}
  - {id: web, account: acme, sha256: `+hash("web")+`, policies: [api]}
  - {id: "a&b=c/d", sha256: `+hash("a&b=c/d")+`, limits: {api.account: unlimited, bulk.rate: 0}}
  - {id: ended, sha256: `+hash("ended")+`, revoked: true}
  - {id: tuned, limits: {api.key: 7}}
accounts:
  acme: {plan: pro}
`)))
	testkit.Must(t, err)

	r := &replica{t: t, directory: keys.Directory{Set: set, Lookup: lookup}}
	now := time.Now()
	r.Options = Options{
		Token: token, Replica: "one", Version: "v1", Metrics: metrics.New(),
		Limiter: counters.New(counters.Options{Now: func() time.Time { return now }}),
		Current: func() (*policy.Set, keys.Directory) { return policies, r.directory },
		Nodes:   func() []Node { return []Node{} },
		Ready:   func() bool { return true },
		Log:     slog.New(slog.NewTextHandler(&r.logged, nil)),
	}
	t.Cleanup(r.Limiter.Close)
	return r
}

// serve starts the API, and connects the replica's Client.
func (r *replica) serve() *replica {
	server := httptest.NewUnstartedServer(nil)
	r.Addr = server.Listener.Addr()
	server.Config.Handler = New(r.Options)
	server.Start()
	r.t.Cleanup(server.Close)
	var err error
	r.Client, err = NewClient(r.Addr.String(), token)
	testkit.Must(r.t, err)
	return r
}

// spend makes requests with a key.
func (r *replica) spend(id string, times int) {
	r.t.Helper()
	policies, directory := r.Current()
	key, err := directory.Identify(r.t.Context(), "s-"+id, keys.Source{}, time.Now())
	testkit.Must(r.t, err)
	request := &check.Request{Method: http.MethodGet, Path: "/", Source: "127.0.0.1"}
	route := policies.Route(request)
	for range times {
		var charges policy.Charges
		route.Charge(&charges, request, key, r.Limiter.Controls())
		reservation, err := r.Limiter.Take(r.t.Context(), charges.List, counters.CountLocally)
		testkit.Must(r.t, err)
		decision := extauthz.Summary{Outcome: extauthz.Allowed, Key: key.ID, Account: key.Account}
		if !reservation.Admitted {
			decision.Outcome = extauthz.Limited
		}
		r.Metrics.Record(decision, 0)
	}
}

// A backend knows the keys "remote" and "tuned", and remembers those that it was asked about.
type backend struct{ cached []*keys.Remote }

func (b *backend) Find(_ context.Context, q keys.Query) (*keys.Remote, error) {
	if q.Secret != "s-remote" && q.Secret != "s-tuned" {
		return nil, keys.ErrUnknown
	}
	remote, err := keys.ParseRemote([]byte(`{"id": "`+q.Secret[2:]+`", "account": "far", "account_settings": {"plan": "pro"}}`), q.Digest)
	b.cached = append(b.cached, remote)
	return remote, err
}

func (b *backend) Cached(wanted func(*keys.Remote) bool) []*keys.Remote {
	return slices.DeleteFunc(slices.Clone(b.cached), func(r *keys.Remote) bool { return !wanted(r) })
}

func get(t *testing.T, url string) (int, string) {
	t.Helper()
	reply, err := http.Get(url)
	testkit.Must(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	testkit.Must(t, err)
	return reply.StatusCode, string(body)
}

func TestADrainingReplicaIsAliveButNotReadyAndNodesCountForNeither(t *testing.T) {
	for ready, want := range map[bool]int{true: 200, false: 503} {
		r := newReplica(t, nil)
		r.Ready = func() bool { return ready }
		r.Nodes = func() []Node { return []Node{{Name: "m1:11211"}, {Name: "m2:11211", Up: true}} }
		base := "http://" + r.serve().Addr.String()
		alive, _ := get(t, base+"/healthz")
		if got, _ := get(t, base+"/readyz"); got != want || alive != 200 {
			t.Errorf("ready is %v: /readyz gives %d and /healthz %d", ready, got, alive)
		}
		_, metrics := get(t, base+"/metrics")
		for _, line := range []string{`cupo_memcached_up{address="m1:11211"} 0`, `cupo_memcached_up{address="m2:11211"} 1`, "cupo_keys 5"} {
			if !strings.Contains(metrics, line+"\n") {
				t.Errorf("the metrics lack %s", line)
			}
		}
	}
}

func TestProfilesAreServedOnlyWhenAskedFor(t *testing.T) {
	for on, want := range map[bool]int{true: 200, false: 404} {
		r := newReplica(t, nil)
		r.Pprof = on
		if got, _ := get(t, "http://"+r.serve().Addr.String()+"/debug/pprof/heap"); got != want {
			t.Errorf("Pprof is %v: status %d", on, got)
		}
	}
}

func TestTheClientTalksOverAUnixSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	listener, err := net.Listen("unix", "admin.sock")
	testkit.Must(t, err)
	r := newReplica(t, nil)
	r.Addr = listener.Addr()
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: New(r.Options)}}
	server.Start()
	defer server.Close()

	client, err := NewClient("unix:admin.sock", "")
	testkit.Must(t, err)
	if top, err := client.Top(t.Context(), 1); err != nil || top.Replica != "one" {
		t.Errorf("got %+v, %v", top, err)
	}
}

func TestAnotherServersOKIsNotTakenForSuccess(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
	defer other.Close()
	client, err := NewClient(other.URL, token)
	testkit.Must(t, err)
	if _, err := client.Block(t.Context(), "cron", ""); err == nil || !strings.Contains(err.Error(), "check --admin") {
		t.Errorf("got %v", err)
	}
}
