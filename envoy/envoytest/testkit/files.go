package testkit

import (
	"os"
	"path/filepath"
	"testing"
)

// ReadFile returns the text of a file.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Must(t, err)
	return string(text)
}

// WriteFile writes a file in place, making its folder if need be.
func WriteFile(t testing.TB, path, text string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(text), 0o600))
}

// MountVolume fills or updates dir as the kubelet does the volume of a ConfigMap
// or a Secret. The files go into a new hidden folder, and one rename points the
// symlink ..data at it. Each name in dir is a symlink through ..data.
func MountVolume(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	Must(t, os.MkdirAll(dir, 0o755))
	version, err := os.MkdirTemp(dir, "..")
	Must(t, err)
	for name, text := range files {
		WriteFile(t, filepath.Join(version, name), text)
	}
	data := filepath.Join(dir, "..data")
	previous, _ := os.Readlink(data) // empty the first time
	Must(t, os.Symlink(filepath.Base(version), data+"_tmp"))
	Must(t, os.Rename(data+"_tmp", data))
	for name := range files {
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !os.IsExist(err) {
			Must(t, err)
		}
	}
	if previous != "" {
		Must(t, os.RemoveAll(filepath.Join(dir, previous)))
	}
}
