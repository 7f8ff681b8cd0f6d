package edit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// lock waits for other edits. It locks the directories that really hold the
// files: a lock on a file would stay with the old one after a rename, and the
// kernel drops this one with the process, leaving nothing behind.
func lock(path string) (unlock func(), err error) {
	paths, _ := keys.Files(path) // reading them reports the error
	if !slices.Contains(paths, path) {
		paths = append(paths, filepath.Join(path, "keys.yaml"))
	}
	dirs := make([]string, len(paths))
	for i, path := range paths {
		target, err := resolve(path)
		if err != nil {
			return nil, err
		}
		dirs[i] = filepath.Dir(target)
	}
	var held []*flock.Flock
	unlock = func() {
		for _, lock := range held {
			_ = lock.Close() // exiting releases it too
		}
	}
	slices.Sort(dirs) // one order for all, so that no two wait for each other
	for _, dir := range slices.Compact(dirs) {
		lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
		if err := lock.Lock(); err != nil {
			unlock()
			return nil, fmt.Errorf("locking %s: %w", dir, err)
		}
		held = append(held, lock)
	}
	return unlock, nil
}

// resolve follows symbolic links, even to a file that does not exist yet.
func resolve(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		if !filepath.IsAbs(path) {
			cwd, err := os.Getwd()
			if err != nil {
				return "", err
			}
			path = cwd + "/" + path // Join would drop a ".." that follows a link
		}
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir)
		if err != nil {
			return "", err
		}
		link, err := os.Readlink(filepath.Join(dir, name))
		if err != nil {
			return filepath.Join(dir, name), nil // it is not a link
		}
		if path = link; !filepath.IsAbs(link) {
			path = dir + "/" + link
		}
	}
	return "", fmt.Errorf("%s: too many symbolic links", path)
}

// save puts text in place of the file that was old when read, or nil if there
// was none. A reader, or a crash, sees all of one or all of the other.
func save(path string, text []byte, old fs.FileInfo) error {
	path, err := resolve(path)
	if err != nil {
		return err
	}
	// The lock makes a fixed name safe, and the next edit then removes what a killed
	// one left. The name is hidden, so a server that loads the directory skips it.
	dir, name := filepath.Split(path)
	pending := filepath.Join(dir, "."+name+".cupo-new")
	_ = os.Remove(pending)
	defer os.Remove(pending)
	if err := write(pending, text, old); err != nil {
		return fmt.Errorf("%s was left alone: %w", path, err)
	}
	// A text editor takes no lock.
	if now, err := os.Stat(path); (err == nil) != (old != nil) || err == nil && !sameVersion(old, now) {
		return fmt.Errorf("%s was changed by something else meanwhile, and left alone; try again", path)
	}
	if err := os.Rename(pending, path); err != nil {
		return err
	}
	// The change is in force now, so a failure to flush it must not hide a new secret.
	if directory, err := os.Open(dir); err == nil {
		_ = errors.Join(directory.Sync(), directory.Close())
	}
	return nil
}

func sameVersion(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

func write(path string, text []byte, like fs.FileInfo) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, keys.FileMode)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err == nil && like != nil {
		err = copyAccess(file, like)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// copyAccess keeps the file readable by the server, which seldom runs as
// whoever edits it.
func copyAccess(file *os.File, like fs.FileInfo) error {
	const byGroup, byAnyone = 0o040, 0o004
	owner, mode := like.Sys().(*syscall.Stat_t), like.Mode().Perm()
	if err := file.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
		groupReads := file.Chown(-1, int(owner.Gid)) == nil && mode&byGroup != 0
		private := int(owner.Uid) == os.Geteuid() && mode&byGroup == 0
		if !groupReads && !private && mode&byAnyone == 0 {
			return fmt.Errorf("its owner and group can't be kept; run this as root: %w", err)
		}
	}
	return file.Chmod(mode)
}
