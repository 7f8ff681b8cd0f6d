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
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return goBuild("cupo-race", "cupo", "-race", "./cmd/cupo")
	}
	return goBuild("cupo", "cupo", "./cmd/cupo")
})

// BuildModule is Build for libcupo.so, which needs a C compiler. It never has the
// race detector, whose runtime can't start in a process that is already running.
func BuildModule() (string, error) { return buildModule() }

var buildModule = sync.OnceValues(func() (string, error) {
	return goBuild("module", "libcupo.so", "-buildmode=c-shared", "./cmd/module")
})

// goBuild leaves a file in a folder of .tools, and returns its path.
func goBuild(folder, file string, args ...string) (string, error) {
	root, err := tool.Checkout()
	if err != nil {
		return "", err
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
	path := filepath.Join(dir, file)
	return path, tool.Run(context.Background(), root, "go", append([]string{"build", "-o", path}, args...)...)
}
