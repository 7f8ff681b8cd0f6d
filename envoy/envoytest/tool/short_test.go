//go:build short

package tool

import (
	"errors"
	"path/filepath"
	"testing"
)

func TestUnderTheShortTagNoServerStarts(t *testing.T) {
	p := &Process{Path: "true", LogFile: filepath.Join(t.TempDir(), "log")}
	if err := p.Start(); err == nil || !errors.Is(err, errServersForbidden) {
		t.Fatalf("got %v, want a refusal", err)
	}
}
