package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path"
	"path/filepath"
	"time"
)

type member struct {
	source string
	mode   int64
}

// archive builds cupo for one platform, and packs it in a folder of that name.
func (r release) archive(name, goos, goarch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", name)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := r.compile(dir, goos, goarch); err != nil {
		return nil, err
	}
	members := []member{{filepath.Join(dir, "cupo"), 0o755}}
	if goos == "linux" {
		members = append(members, member{filepath.Join(r.root, "examples/deploy/systemd/cupo.service"), 0o644})
		built, err := r.compileModule(dir, goarch)
		if err != nil {
			return nil, err
		}
		if built {
			members = append(members, member{filepath.Join(dir, "libcupo.so"), 0o755})
		}
	}
	return pack(name, members)
}

// pack records no owner and a fixed time, so the same source gives the same checksum.
func pack(folder string, members []member) ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	for _, m := range members {
		data, err := os.ReadFile(m.source)
		if err != nil {
			return nil, err
		}
		if err := archive.WriteHeader(&tar.Header{
			Name:    path.Join(folder, filepath.Base(m.source)),
			Mode:    m.mode,
			Size:    int64(len(data)),
			ModTime: time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC),
		}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zipper.Close())
	return packed.Bytes(), err
}
