package replica

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
)

// withState has a clock that stands still, so that no window ends during a test.
func withState(t *testing.T) Config {
	c := oneAMinute(t, func() time.Time { return time.Date(2039, 1, 1, 0, 0, 0, 0, time.UTC) })
	c.Store.State = filepath.Join(t.TempDir(), "cupo.state")
	return c
}

func mustStart(t *testing.T, c Config) *Replica {
	t.Helper()
	r, err := New(c)
	testkit.Must(t, err)
	return r
}

func wantKeyToBe(t *testing.T, r *Replica, want extauthz.Outcome) {
	t.Helper()
	wantOutcome(t, r, configtest.Request("GET /", "x-api-key: secret"), want)
}

func TestCountsBlocksAndResetsOutlastARestart(t *testing.T) {
	c, key := withState(t), counters.Bounded("key", "a")
	for _, run := range []struct {
		want extauthz.Outcome
		then func(*counters.Limiter) error
	}{
		{extauthz.Allowed, func(*counters.Limiter) error { return nil }},
		{extauthz.Limited, func(l *counters.Limiter) error { return l.Block(t.Context(), key, time.Time{}) }},
		{extauthz.Unauthorized, func(l *counters.Limiter) error { return l.Unblock(t.Context(), key) }},
		{extauthz.Limited, func(l *counters.Limiter) error { return l.Reset(t.Context(), key, time.Hour) }},
		{extauthz.Allowed, func(*counters.Limiter) error { return nil }},
	} {
		r := mustStart(t, c)
		wantKeyToBe(t, r, run.want)
		testkit.Must(t, run.then(r.limiter))
		r.Close()
	}
}

func TestCountsAreSavedWhileServingInCaseOfACrash(t *testing.T) {
	c := withState(t)
	r := mustStart(t, c)
	defer r.Close()
	empty := testkit.ReadFile(t, c.Store.State)
	wantKeyToBe(t, r, extauthz.Allowed)
	testkit.Eventually(t, "a save", func() bool { return testkit.ReadFile(t, c.Store.State) != empty })

	afterCrash := withState(t)
	testkit.WriteFile(t, afterCrash.Store.State, testkit.ReadFile(t, c.Store.State))
	next := mustStart(t, afterCrash)
	defer next.Close()
	wantKeyToBe(t, next, extauthz.Limited)
}

func TestAStateFileInUseIsRefusedUnlessItsReplicaIsBeingReplaced(t *testing.T) {
	c := withState(t)
	old := mustStart(t, c)
	_, err := New(c)
	wantRefusal(t, "a second replica", err, "another cupo is using it")
	wantRefusal(t, "a validation", Validate(c), "")

	c.Overlaps = true
	next := mustStart(t, c)
	defer next.Close()
	wantKeyToBe(t, old, extauthz.Allowed) // after the new one has read the file
	old.Close()
	testkit.Eventually(t, "the file to be taken over", func() bool { return next.saveState() == nil })
	wantKeyToBe(t, next, extauthz.Limited)
}

func TestAFileThatHoldsNoStateIsRefusedAndLeftAlone(t *testing.T) {
	c := withState(t)
	mustStart(t, c).Close()
	whole := testkit.ReadFile(t, c.Store.State)
	for name, text := range map[string]string{"cut short": whole[:len(whole)-1], "keys.yaml": testkit.ReadFile(t, c.Keys)} {
		c.Store.State = filepath.Join(t.TempDir(), name)
		testkit.WriteFile(t, c.Store.State, text)
		_, err := New(c)
		wantRefusal(t, name, err, "it was left alone")
		wantRefusal(t, name, Validate(c), "it was left alone")
		if beside, _ := os.ReadDir(filepath.Dir(c.Store.State)); len(beside) != 1 || testkit.ReadFile(t, c.Store.State) != text {
			t.Errorf("%s: the folder was changed: %v", name, beside)
		}
	}

	c.Store.State = filepath.Join(t.TempDir(), "absent", "cupo.state")
	_, err := New(c)
	wantRefusal(t, "a missing folder", err, "a folder that cupo may write in")
}
