package tool

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// firstRelease is the commit of cupo's first release.
const firstRelease = "c5629629f9ffe178861c8905c30dd4ad06d647e8"

// FirstRelease returns the path of cupo as it was first released, for the tests of
// an upgrade. It is built on first use, from the history of this checkout.
func FirstRelease() (string, error) {
	short := firstRelease[:7]
	dir, err := Fetch("cupo-"+short, func(ctx context.Context, dir string) error {
		root, err := Checkout()
		if err != nil {
			return err
		}
		source := filepath.Join(dir, "source")
		if err := os.Mkdir(source, 0o755); err != nil {
			return err
		}
		archive := filepath.Join(source, "source.tar")
		if err := Run(ctx, root, "git", "archive", "--output", archive, firstRelease); err != nil {
			return fmt.Errorf("this needs git, and a clone whose history has commit %s; in a shallow one, run git fetch --unshallow: %w", short, err)
		}
		if err := Run(ctx, source, "tar", "-xf", archive); err != nil {
			return err
		}
		if err := Run(ctx, source, "go", "build", "-buildvcs=false", "-o", dir, "./cmd/cupo"); err != nil {
			return err
		}
		return os.RemoveAll(source)
	})
	return filepath.Join(dir, "cupo"), err
}
