package logging

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodOfOneLineIsSummedUpAndHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := slog.New(Quiet(slog.NewTextHandler(&out, nil)))
		for i := range 10_000 {
			log.With("request", i).Error("no policy")
		}
		log.Error("node down")
		for range 50 {
			log.InfoContext(Always(t.Context()), "key blocked")
		}
		time.Sleep(quietPeriod)
		synctest.Wait()
		log.Error("no policy", "later", true)

		for text, want := range map[string]int{
			`msg="no policy" request=`:      quietBurst,
			`msg="node down"`:               1,
			`msg="key blocked"`:             50,
			`line="no policy" dropped=9990`: 1,
			`msg="no policy" later=true`:    1,
			"\n":                            quietBurst + 53,
		} {
			if got := strings.Count(out.String(), text); got != want {
				t.Errorf("%q appears %d times, want %d", text, got, want)
			}
		}
	})
}

func TestAFloodOfDifferentLinesIsBoundedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := slog.New(Quiet(slog.NewTextHandler(&out, nil)))
		for i := range 10_000 {
			log.Warn("from client " + strconv.Itoa(i))
		}
		time.Sleep(quietPeriod)
		synctest.Wait()
		if got, want := strings.Count(out.String(), "\n"), quietMessages+quietBurst+1; got != want {
			t.Errorf("%d lines, want %d", got, want)
		}
	})
}
