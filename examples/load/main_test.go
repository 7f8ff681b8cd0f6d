//go:build !short

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

func TestARealStackPassesOnlyWithTheRightLimits(t *testing.T) {
	for name, c := range map[string]struct{ importer, want string }{
		"as shipped":   {"", "exact"},
		"one too many": {"limits: {tiered.writes: 61}", "under-enforced: 1 wrongly admitted"},
		"one too few":  {"limits: {tiered.writes: 59}", "over-enforced"},
	} {
		t.Run(name, func(t *testing.T) {
			s := settings{Rate: 100, Duration: 2 * time.Second, Page: filepath.Join(t.TempDir(), "load.html")}
			callers := newMix(s.Rate)
			// The importer sends nearly everything, so that it passes its limit in a short run.
			importer := callers.groups[1]
			importer.keys[0].Fields = c.importer
			for range 200 {
				callers.cycle = append(callers.cycle, importer)
			}
			var out strings.Builder
			err := run(t.Context(), s, callers, stacktest.WithDefaults(stackFor(callers)), &out)
			if (err == nil) != (c.want == "exact") || !strings.Contains(out.String(), c.want) {
				t.Errorf("got %v, want %q in:\n%s", err, c.want, &out)
			}
			page, err := os.ReadFile(s.Page)
			if plots := strings.Count(string(page), `src="data:image/svg`); err != nil || plots != 15 || !strings.Contains(string(page), c.want) {
				t.Errorf("the page has %d plots, or lacks %q: %v", plots, c.want, err)
			}
		})
	}
}
