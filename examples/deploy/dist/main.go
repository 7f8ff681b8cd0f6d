// Dist builds the release archives and their checksums: it is `make dist`.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A version goes into file names and into -ldflags, which splits at spaces.
var validVersion = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+_-]*$`)

type release struct {
	root, out, version string
}

func main() {
	var r release
	flag.StringVar(&r.root, "root", "../..", "the top `folder` of the checkout")
	flag.StringVar(&r.out, "out", "../../dist", "the `folder` to write to")
	flag.StringVar(&r.version, "version", "dev", "the version that the binaries report")
	targets := flag.String("targets", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64", "a `list` of OS/ARCH")
	flag.Parse()
	if err := r.write(strings.Split(*targets, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func (r release) write(targets []string) error {
	if !validVersion.MatchString(r.version) {
		return fmt.Errorf("version %q can't be part of a file name; use letters, digits and . + _ -, as in v1.2.3", r.version)
	}
	// Nothing is written until all is built, so a failure leaves the last release whole.
	files := map[string][]byte{}
	for _, target := range targets {
		goos, goarch, ok := strings.Cut(target, "/")
		if !ok || goos == "" || goarch == "" {
			return fmt.Errorf("target %q is not OS/ARCH, as in linux/amd64", target)
		}
		name := fmt.Sprintf("cupo_%s_%s_%s", r.version, goos, goarch)
		fmt.Println("building", name)
		archive, err := r.archive(name, goos, goarch)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		name += ".tar.gz"
		files[name] = archive
		files["SHA256SUMS"] = fmt.Appendf(files["SHA256SUMS"], "%x  %s\n", sha256.Sum256(archive), name)
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(r.out, name), data, 0o644); err != nil {
			return err
		}
	}
	fmt.Println("the archives and SHA256SUMS are in", r.out)
	return nil
}
