package stack

import (
	"context"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/gofrs/flock"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// Build builds cupo from this checkout, once in a process, and returns its
// path. It has the race detector if this process has.
func Build() (string, error) { return build() }

var build = sync.OnceValues(func() (string, error) {
	root, err := tool.Checkout()
	if err != nil {
		return "", err
	}
	folder, race := "cupo", "-race=false"
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		folder, race = "cupo-race", "-race"
	}
	dir := filepath.Join(root, ".tools", folder)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Test packages run side by side: one builds, and the others find it up to date.
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	binary := filepath.Join(dir, "cupo")
	return binary, tool.Run(context.Background(), root, "go", "build", race, "-o", binary, "./cmd/cupo")
})
