package gc

import (
	"runtime/debug"
	"runtime/metrics"
	"testing"
)

func TestTheCollectorIsTunedOnlyIfTheOperatorHasNot(t *testing.T) {
	percent := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	usual := percent()
	for _, c := range []struct {
		gogc, limit string
		tuned       bool
	}{{"", "", true}, {"400", "", false}, {"", "1GiB", false}} {
		t.Setenv("GOGC", c.gogc)
		t.Setenv("GOMEMLIMIT", c.limit)
		Tune(ServerHeadroom)
		before := percent()
		restore := CollectOften()
		during := percent()
		restore()
		if (ballast != nil) != c.tuned || (before != usual) != c.tuned || (during != before) != c.tuned || percent() != before {
			t.Errorf("%+v: a ballast of %d, and GOGC %d, then %d, then %d", c, len(ballast), before, during, percent())
		}
		ballast = nil
		debug.SetGCPercent(int(usual))
	}
}
