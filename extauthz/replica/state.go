package replica

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/cupo-ratelimit/cupo/counters"
)

const (
	// The file is saved this often while counts change, or less often if that would
	// take more than one part in saveCost of the time.
	saveInterval = time.Second
	saveCost     = 20
	lockInterval = 100 * time.Millisecond
)

// A stateFile keeps a limiter's counts, blocks and resets over a restart.
type stateFile struct {
	path    string
	limiter *counters.Limiter
	log     *slog.Logger
	// lock is held by the one process that may write the file. It is on a file of its
	// own, as each save replaces the other.
	lock  *flock.Flock
	stop  context.CancelFunc
	saver sync.WaitGroup

	saving sync.Mutex
	owned  bool // the lock is held, and what its last holder saved has been read
	saved  version
}

// A version tells whether there is anything new to save.
type version struct {
	changes  uint64
	controls *counters.Controls
}

// openState restores the limiter from a file, and keeps that up to date until it is closed.
// If mayOverlap, a predecessor may still have the file, which is taken over when it stops.
func openState(path string, mayOverlap bool, limiter *counters.Limiter, log *slog.Logger) (*stateFile, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // or a save would replace the link
	}
	s := &stateFile{path: path, limiter: limiter, log: log, lock: flock.New(path + ".lock")}
	// Reading comes first, so that a file named by mistake gets no lock file beside it.
	if err := s.restore(); err != nil {
		return nil, err
	}
	switch locked, err := s.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("%w; name a file in a folder that cupo may write in", err)
	case locked:
		if err := s.takeOver(); err != nil {
			return nil, errors.Join(err, s.lock.Close())
		}
	case !mayOverlap:
		return nil, errors.New("another cupo is using it; wait for that one to stop, or give each a file of its own")
	default:
		log.Warn("another cupo has the state file; this one will save its counts there once that one stops", "file", path)
	}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.saver.Go(func() { s.keepSaved(ctx) })
	return s, nil
}

// restore merges the file into the limiter. A missing or empty file holds nothing.
func (s *stateFile) restore() error {
	snapshot, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(snapshot) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.limiter.Restore(context.Background(), snapshot); err != nil {
		return fmt.Errorf("%w, so it was left alone; name another file, or remove it to start every count again", err)
	}
	return nil
}

// takeOver follows the taking of the lock, whose last holder may have saved since the file was read.
func (s *stateFile) takeOver() error {
	if err := s.restore(); err != nil {
		return err
	}
	s.saving.Lock()
	s.owned = true
	s.saving.Unlock()
	return s.save()
}

func (s *stateFile) keepSaved(ctx context.Context) {
	if !s.lock.Locked() {
		_, err := s.lock.TryLockContext(ctx, lockInterval)
		if err == nil {
			err = s.takeOver()
		}
		s.report(err)
	}
	for pause := saveInterval; ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		began := time.Now()
		s.report(s.save())
		pause = max(saveInterval, saveCost*time.Since(began))
	}
}

func (s *stateFile) report(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		s.log.Error("the counts could not be saved, and would not outlive a restart", "file", s.path, "error", err)
	}
}

// save writes the file if anything has changed. A crash leaves the old file or the new, whole.
func (s *stateFile) save() error {
	s.saving.Lock()
	defer s.saving.Unlock()
	if !s.owned {
		return errors.New("the state file has not been taken over from another cupo")
	}
	latest := version{s.limiter.Stats().Changes, s.limiter.Controls()}
	if latest == s.saved {
		return nil
	}
	if err := renameio.WriteFile(s.path, s.limiter.Snapshot(), 0o600, renameio.WithTempDir(filepath.Dir(s.path))); err != nil {
		return err
	}
	s.saved = latest
	return nil
}

func (s *stateFile) close() {
	s.stop()
	s.saver.Wait()
	s.report(errors.Join(s.save(), s.lock.Close()))
}
