package server

import (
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
		TuneCollector()
		restore := CollectOften()
		during := percent()
		restore()
		if (ballast != nil) != c.tuned || (during != usual) != c.tuned || percent() != usual {
			t.Errorf("%+v: a ballast of %d, and GOGC %d, then %d, then %d", c, len(ballast), usual, during, percent())
		}
		ballast = nil
	}
}
