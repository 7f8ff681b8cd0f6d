package deploy_test

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

const version = "v0.0.0-test"

// copySource copies the files of the checkout that keep approves, and no build
// output, to a folder outside it.
func copySource(t *testing.T, keep func(path string) bool) string {
	t.Helper()
	clone := t.TempDir()
	testkit.Must(t, fs.WalkDir(os.DirFS(checkout), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".tools", "bin", "dist", "out"}, path):
			return fs.SkipDir
		case entry.Type().IsRegular() && path != ".git" && keep(path):
			testkit.WriteFile(t, filepath.Join(clone, path), testkit.ReadFile(t, filepath.Join(checkout, path)))
		}
		return nil
	}))
	return clone
}

func everything(string) bool { return true }

func wantRelease(t *testing.T, binary string) {
	t.Helper()
	if got := run(t, ".", binary, "version"); !strings.HasPrefix(got, "cupo "+version+" ") {
		t.Errorf("the version is %q, want %s", got, version)
	}
	build, err := buildinfo.ReadFile(binary)
	testkit.Must(t, err)
	if !slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
		t.Error("the binary was built with cgo")
	}
}

// wantModule has Envoy load the libcupo.so in dir, on the files that the cupo beside it writes.
func wantModule(t *testing.T, dir string) {
	t.Helper()
	envoy, err := envoytest.Find()
	testkit.Must(t, err)
	gateway, searchPath := t.TempDir(), "ENVOY_DYNAMIC_MODULES_SEARCH_PATH="
	instructions := run(t, gateway, filepath.Join(dir, "cupo"), "init", "--module")
	testkit.WantText(t, instructions, searchPath+dir)
	run(t, gateway, "env", searchPath+dir, envoy, "--mode", "validate", "--config-path", "envoy.yaml")
}

func TestMakeInstallFromAFreshCopyGivesAWorkingCupo(t *testing.T) {
	clone, prefix := copySource(t, everything), t.TempDir()
	run(t, clone, "make", "install", "PREFIX="+prefix, "VERSION="+version)
	testkit.Must(t, os.RemoveAll(clone))

	wantRelease(t, filepath.Join(prefix, "bin", "cupo"))
	followInit(t, filepath.Join(prefix, "bin"))
}

func TestTheArchiveForThisPlatformGivesAWorkingCupo(t *testing.T) {
	clone, download := copySource(t, everything), t.TempDir()
	run(t, clone, "make", "dist", "VERSION="+version, "ARGS=-targets "+runtime.GOOS+"/"+runtime.GOARCH)
	testkit.Must(t, os.CopyFS(download, os.DirFS(filepath.Join(clone, "dist"))))
	testkit.Must(t, os.RemoveAll(clone))

	name := fmt.Sprintf("cupo_%s_%s_%s", version, runtime.GOOS, runtime.GOARCH)
	archive := name + ".tar.gz"
	want := fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(testkit.ReadFile(t, filepath.Join(download, archive)))), archive)
	if got := testkit.ReadFile(t, filepath.Join(download, "SHA256SUMS")); got != want {
		t.Errorf("SHA256SUMS is %q, want %q", got, want)
	}
	run(t, download, "tar", "-xzf", archive)
	unpacked := filepath.Join(download, name)
	if runtime.GOOS == "linux" && testkit.ReadFile(t, filepath.Join(unpacked, "cupo.service")) != testkit.ReadFile(t, shipped+"systemd/cupo.service") {
		t.Error("the archive holds another unit")
	}

	wantRelease(t, filepath.Join(unpacked, "cupo"))
	followInit(t, unpacked)
	if runtime.GOOS == "linux" {
		wantModule(t, unpacked)
	}
}

func TestDistWritesNothingOnAMistake(t *testing.T) {
	for flag, want := range map[string]string{
		"-version=../v1":         "file name",
		"-version=v1 beta":       "file name",
		"-targets=linux":         "OS/ARCH",
		"-targets=linux/nothing": "linux/nothing",
	} {
		out := filepath.Join(t.TempDir(), "out")
		output, err := exec.CommandContext(t.Context(), "go", "run", "-C", shipped, "./dist", "-out", out, flag).CombinedOutput()
		if _, statErr := os.Stat(out); err == nil || !strings.Contains(string(output), want) || statErr == nil {
			t.Errorf("%s gave %v and %q, want an error with %q and no folder", flag, err, output, want)
		}
	}
}
