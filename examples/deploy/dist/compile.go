package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// compile leaves the binary in dir. Without cgo it needs no C library on Linux.
func (r release) compile(dir, goos, goarch string) error {
	return r.goBuild([]string{"CGO_ENABLED=0", "GOOS=" + goos, "GOARCH=" + goarch}, "-o", filepath.Join(dir, "cupo"), "./cmd/cupo")
}

// gnuNames are what GCC calls the processors that Envoy runs on.
var gnuNames = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// compileModule leaves libcupo.so for Linux in dir, if there is a C compiler for that processor.
func (r release) compileModule(dir, goarch string) (built bool, err error) {
	compiler := cmp.Or(gnuNames[goarch], goarch) + "-linux-gnu-gcc"
	if runtime.GOOS == "linux" && runtime.GOARCH == goarch {
		compiler = "gcc"
	}
	if _, err := exec.LookPath(compiler); err != nil {
		fmt.Printf("this archive will have no libcupo.so, as that needs %s on PATH\n", compiler)
		return false, nil
	}
	return true, r.goBuild([]string{"CGO_ENABLED=1", "GOOS=linux", "GOARCH=" + goarch, "CC=" + compiler},
		"-buildmode=c-shared", "-o", filepath.Join(dir, "libcupo.so"), "./cmd/module")
}

func (r release) goBuild(env []string, args ...string) error {
	build := exec.Command("go", append([]string{"build", "-trimpath", "-ldflags", "-s -w -X main.version=" + r.version}, args...)...)
	build.Dir, build.Stderr, build.Env = r.root, os.Stderr, append(os.Environ(), env...)
	return build.Run()
}
