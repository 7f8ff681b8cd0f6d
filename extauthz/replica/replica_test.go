package replica

import (
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// oneAMinute serves one request a minute to a key that expires on 2040-01-02.
func oneAMinute(t *testing.T, now func() time.Time) Config {
	t.Helper()
	f := Flags{
		Config: filepath.Join(t.TempDir(), "cupo.yaml"), Keys: filepath.Join(t.TempDir(), "keys.yaml"),
		Admin: "127.0.0.1:0", LogLevel: "error+1", Store: StoreFlags{Memcached: []string{"none"}},
	}
	for path, text := range map[string]string{
		f.Config: configtest.WithLimit("limit: 1"),
		f.Keys:   "keys: [{id: a, expires: 2040-01-02, sha256: " + keys.DigestOf("secret").String() + "}]",
	} {
		testkit.WriteFile(t, path, text)
	}
	return Config{Flags: f, Now: now}
}

func start(t *testing.T, now func() time.Time) *Replica {
	t.Helper()
	r, err := New(oneAMinute(t, now))
	testkit.Must(t, err)
	t.Cleanup(r.Close)
	return r
}

func wantOutcome(t *testing.T, r *Replica, req *check.Request, want extauthz.Outcome) {
	t.Helper()
	var out check.Reply
	if got := r.Check(t.Context(), req, &out); got.Outcome != want || out.Status != want.Status() {
		t.Errorf("got %s with status %d, want %s", got.Outcome, out.Status, want)
	}
}

func TestWindowsAndExpiriesFollowTheOneClock(t *testing.T) {
	var elapsed atomic.Int64
	r := start(t, func() time.Time {
		return time.Date(2040, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(elapsed.Load()))
	})
	for _, step := range []struct {
		at   time.Duration
		want extauthz.Outcome
	}{{0, extauthz.Allowed}, {59 * time.Second, extauthz.Limited}, {time.Minute, extauthz.Allowed}, {48 * time.Hour, extauthz.Unauthorized}} {
		elapsed.Store(int64(step.at))
		wantOutcome(t, r, configtest.Request("GET /", "x-api-key: secret"), step.want)
	}
}

func TestAPanicIsA500ForThatRequestAlone(t *testing.T) {
	var broken atomic.Bool
	r := start(t, func() time.Time {
		if broken.Swap(false) {
			panic("a bug")
		}
		return time.Now()
	})
	req := configtest.Request("GET /", "x-api-key: secret")
	broken.Store(true)
	wantOutcome(t, r, req, extauthz.Internal)
	wantOutcome(t, r, req, extauthz.Allowed)
}
