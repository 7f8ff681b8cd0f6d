package tool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// debianProgram says which packages hold a program and its data, and where in them it is.
type debianProgram struct{ packages, path string }

var debianPrograms = map[string]debianProgram{
	// Debian's /usr/bin/chromium is a script that only works when installed.
	"chromium":        {"chromium chromium-common", "usr/lib/chromium/chromium"},
	"curl":            {"curl", "usr/bin/curl"},
	"memcached":       {"memcached", "usr/bin/memcached"},
	"nginx":           {"nginx", "usr/sbin/nginx"},
	"nutcracker":      {"nutcracker", "usr/sbin/nutcracker"}, // twemproxy
	"promtool":        {"prometheus", "usr/bin/promtool"},
	"redis-server":    {"redis-server", "usr/bin/redis-server"},
	"systemd-analyze": {"systemd", "usr/bin/systemd-analyze"},
	"wrk":             {"wrk", "usr/bin/wrk"},
}

const launcherName = "run"

// launcher starts an unpacked program on the libraries unpacked beside it. It
// ends in exec, so that signals reach the program itself.
const launcher = `#!/bin/sh
root=${0%%/*}/root
for dir in "$root"/lib/*-linux-* "$root"/usr/lib/*-linux-* "$root"/usr/lib/*-linux-*/pulseaudio "$root"/usr/lib/*-linux-*/systemd; do
	LD_LIBRARY_PATH=$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
done
export LD_LIBRARY_PATH
exec "$root/%s" "$@"
`

// unpack downloads the packages, and those of their dependencies that the machine
// lacks, and unpacks them under dir. apt keeps its state in dir too, so this
// needs no root and installs nothing.
func (p debianProgram) unpack(ctx context.Context, dir string) error {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return err
	}
	state := filepath.Join(dir, "apt")
	for _, sub := range []string{"lists", "archives"} {
		if err := os.MkdirAll(filepath.Join(state, sub, "partial"), 0o755); err != nil {
			return err
		}
	}
	apt := func(args ...string) error {
		return Run(ctx, dir, "apt-get", append([]string{
			"--quiet", "--yes",
			"-o", "Dir::State::Lists=" + filepath.Join(state, "lists"),
			"-o", "Dir::Cache=" + state,
			"-o", "Debug::NoLocking=true",
			"-o", "Acquire::Retries=3",
		}, args...)...)
	}
	// One unreachable source fails the update, though another may hold the package.
	errUpdate := apt("update")
	download := []string{"install", "--download-only", "--reinstall", "--no-install-recommends"}
	if err := apt(append(download, strings.Fields(p.packages)...)...); err != nil {
		return errors.Join(errUpdate, err)
	}

	archives, err := os.ReadDir(filepath.Join(state, "archives"))
	if err != nil {
		return err
	}
	for _, archive := range archives {
		if filepath.Ext(archive.Name()) != ".deb" {
			continue
		}
		if err := Run(ctx, dir, "dpkg", "-x", filepath.Join(state, "archives", archive.Name()), "root"); err != nil {
			return err
		}
	}
	if !exists(filepath.Join(dir, "root", p.path)) {
		return errors.Join(errUpdate, fmt.Errorf("apt-get downloaded no %s", p.path))
	}
	return errors.Join(
		os.RemoveAll(state),
		os.WriteFile(filepath.Join(dir, launcherName), fmt.Appendf(nil, launcher, p.path), 0o755),
	)
}
