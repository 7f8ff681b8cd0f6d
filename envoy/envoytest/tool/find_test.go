package tool

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func TestOfSeveralFetchesAtOnceOneFillsTheFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "program")
	var fills atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			err := fillOnce(dir, func(_ context.Context, partial string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(partial, "file"), nil, 0o600)
			})
			if err != nil || !exists(filepath.Join(dir, "file")) {
				t.Errorf("the folder is not whole: %v", err)
			}
		})
	}
	all.Wait()
	if fills.Load() != 1 {
		t.Fatalf("filled %d times", fills.Load())
	}
}

func TestAFailedFetchLeavesNoFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "program")
	broken := errors.New("cut off")
	if err := fillOnce(dir, func(context.Context, string) error { return broken }); !errors.Is(err, broken) || exists(dir) {
		t.Fatalf("got %v, and the folder exists: %v", err, exists(dir))
	}
}
