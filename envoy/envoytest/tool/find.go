// Package tool finds and runs the real programs that the examples and the tests
// need. What is missing is fetched, with no need of root, into .tools/ at the
// top of the checkout. cupo itself uses none of this.
package tool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// fetchTimeout ends a download that hangs. The longest fetch is egctl's build, at about eight minutes of one core.
const fetchTimeout = 30 * time.Minute

// startDir is read before any test can change directory.
var startDir, errStartDir = os.Getwd()

// Find returns the path of a program: the one on PATH, else Debian's build of
// it, which is fetched on first use.
func Find(name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	source, ok := debianPrograms[name]
	if !ok {
		return "", fmt.Errorf("%s is not on PATH; install it", name)
	}
	dir, err := Fetch(name, source.unpack)
	if err != nil {
		return "", fmt.Errorf("%s is not on PATH; install it: %w", name, err)
	}
	return filepath.Join(dir, launcherName), nil
}

// Fetch returns the folder .tools/NAME, calling fill to make its contents if it
// is not there yet. The folder appears whole or not at all, and of several
// processes that ask at once one fills it while the others wait.
func Fetch(name string, fill func(ctx context.Context, dir string) error) (string, error) {
	if errServersForbidden != nil {
		return "", errServersForbidden
	}
	root, err := Checkout()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, ".tools", name)
	if err := fillOnce(dir, fill); err != nil {
		return "", fmt.Errorf("fetching %s: %w", name, err)
	}
	return dir, nil
}

func fillOnce(dir string, fill func(ctx context.Context, dir string) error) error {
	if exists(dir) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if exists(dir) {
		return nil
	}

	// A fetch that was killed leaves its partial folder behind.
	partial := dir + ".draft"
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "fetching %s into %s\n", filepath.Base(dir), filepath.Dir(dir))
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	if err := fill(ctx, partial); err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	return os.Rename(partial, dir)
}

// Checkout returns the top folder of the cupo checkout that this process was started in.
func Checkout() (string, error) {
	if errStartDir != nil {
		return "", errStartDir
	}
	for dir := startDir; ; dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "envoy", "envoytest", "tool", "find.go")) {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("%s is not inside a checkout of cupo; run this from one", startDir)
		}
	}
}

// Run runs a command to its end in dir. If it fails, the error holds what it printed.
func Run(ctx context.Context, dir, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
