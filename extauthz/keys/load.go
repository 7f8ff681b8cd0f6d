package keys

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// MaxSize is the most bytes of keys files in all, or about two million keys.
const MaxSize = 256 << 20

// Load reads a keys file, or a directory of them. Its error is always
// [yamlfile.Errors].
func Load(path string) (*Set, error) {
	files, err := Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(files...)
}

// Read reads the text of each of [Files].
func Read(path string) ([]*yamlfile.File, error) {
	paths, err := Files(path)
	if err != nil {
		return nil, err
	}
	var size int64
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil { // reading it reports the error
			size += info.Size()
		}
	}
	if size > MaxSize {
		return nil, yamlfile.TooLarge(path, MaxSize)
	}
	files := make([]*yamlfile.File, len(paths))
	for i, path := range paths {
		if files[i], err = yamlfile.Read(path, MaxSize); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// Files lists what Load reads: path itself, or the .yaml, .yml and .json files
// in that directory that are not hidden, by name.
func Files(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil // reading it reports the error
	}
	// Kubernetes swaps ..data to update a Secret. Following it once gives files
	// of one version, and new ones before their links are made.
	dir := path
	if version, err := os.Readlink(filepath.Join(path, "..data")); err == nil && filepath.IsLocal(version) {
		dir = filepath.Join(path, version)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, yamlfile.Errors{{File: path, Problem: err.Error(), Fix: "check the directory's permissions"}}
	}
	var paths []string
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() && name[0] != '.' && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	if paths == nil {
		return nil, yamlfile.Errors{{File: path, Problem: NoFiles, Fix: "end each file's name in .yaml, .yml or .json"}}
	}
	return paths, nil
}

// NoFiles is the Problem of a directory that holds nothing to load.
const NoFiles = "the directory has no keys file"
