package reload

import "golang.org/x/sys/unix"

// A fingerprint tells one version of some files from another without reading them.
// A file that can't be seen has no entry.
type fingerprint map[string]version

type version struct {
	identity
	size int64
	// changed moves with any write or chmod, even one that keeps the
	// modification time, as cp -p does.
	changed unix.Timespec
}

type identity struct{ device, inode uint64 }

// fingerprintOf follows symbolic links, so a ConfigMap's swap shows as new files.
func fingerprintOf(paths []string) fingerprint {
	f := fingerprint{}
	for _, path := range paths {
		var stat unix.Stat_t
		if unix.Stat(path, &stat) == nil {
			f[path] = version{identity{uint64(stat.Dev), stat.Ino}, stat.Size, stat.Ctim} //nolint:unconvert // Dev is narrower on macOS
		}
	}
	return f
}

// writtenSince reports whether any file was changed in place, and not replaced.
func (f fingerprint) writtenSince(old fingerprint) bool {
	for path, now := range f {
		if was := old[path]; now.identity == was.identity && now != was {
			return true
		}
	}
	return false
}
