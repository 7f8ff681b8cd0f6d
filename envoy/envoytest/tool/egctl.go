package tool

import (
	"context"
	"path/filepath"
)

// egctlVersion is the release of Envoy Gateway in examples/test/deploy/go.mod.
const egctlVersion = "v1.9.1"

// Egctl returns the path of Envoy Gateway's command line, which holds its
// translator. It is built on first use, which takes some minutes. One on PATH is
// passed over, as releases differ in how they merge policies.
func Egctl() (string, error) {
	dir, err := Fetch("egctl-"+egctlVersion, func(ctx context.Context, dir string) error {
		return Run(ctx, dir, "env", "GOBIN="+dir, "CGO_ENABLED=0", "go", "install", "github.com/envoyproxy/gateway/cmd/egctl@"+egctlVersion)
	})
	return filepath.Join(dir, "egctl"), err
}
