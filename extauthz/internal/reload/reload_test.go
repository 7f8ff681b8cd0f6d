package reload_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/reload"
)

// A watched is a Source of the text of the files that match a pattern, in a
// directory of its own, on synctest's clock.
type watched struct {
	*testing.T
	dir    string
	hangup chan struct{}

	mu     sync.Mutex
	events []string
	outage error
}

func watch(t *testing.T, pattern string, prepare, test func(*watched)) {
	synctest.Test(t, func(t *testing.T) {
		w := &watched{T: t, dir: t.TempDir(), hangup: make(chan struct{}, 1)}
		prepare(w)
		source := reload.Source[string]{
			Paths: func() []string { files, _ := filepath.Glob(w.path(pattern)); return files },
			Read:  func() (string, error) { return w.read(pattern) },
			Apply: w.record,
			Report: func(err error) {
				if err != nil {
					w.record("rejected: " + err.Error())
				}
			},
		}
		testkit.Must(w, source.Load())
		w.expect("first")
		go source.Watch(t.Context(), w.hangup)
		time.Sleep(time.Millisecond) // keeps the test's steps off the instants of the polls
		test(w)
	})
}

func watchFile(t *testing.T, test func(*watched)) {
	watch(t, "file", func(w *watched) { w.write("file", "first") }, test)
}

func (w *watched) read(pattern string) (text string, err error) {
	files, _ := filepath.Glob(w.path(pattern))
	for _, file := range files {
		part, _ := os.ReadFile(file)
		text += string(part)
	}
	if text == "" {
		return "", errors.New("empty")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return text, w.outage
}

func (w *watched) setOutage(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outage = err
}

func (w *watched) record(event string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, event)
}

func (w *watched) take() (events []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	events, w.events = w.events, nil
	return events
}

func (w *watched) expect(want ...string) {
	w.Helper()
	if got := w.take(); !slices.Equal(got, want) {
		w.Errorf("got %q, want %q", got, want)
	}
}

func (w *watched) after(d time.Duration, want ...string) {
	w.Helper()
	time.Sleep(d)
	synctest.Wait()
	w.expect(want...)
}

func (w *watched) path(name string) string { return filepath.Join(w.dir, name) }

func (w *watched) write(name, text string) { testkit.WriteFile(w, w.path(name), text) }

func (w *watched) replace(name, text string) {
	w.write(".new", text)
	testkit.Must(w, os.Rename(w.path(".new"), w.path(name)))
}

func TestAChangeTakesEffectWithinASecondAndOnlyOnce(t *testing.T) {
	watchFile(t, func(w *watched) {
		w.after(time.Minute)
		w.write("file", "written in place")
		w.after(time.Second, "written in place")
		w.replace("file", "renamed over it!")
		w.after(time.Second, "renamed over it!")
		w.after(time.Minute)
	})
}

func TestAConfigMapsSymlinkSwapIsSeen(t *testing.T) {
	watch(t, "file", func(w *watched) {
		w.write("..1/file", "first")
		testkit.Must(w, os.Symlink("..1", w.path("..data")))
		testkit.Must(w, os.Symlink("..data/file", w.path("file")))
	}, func(w *watched) {
		w.write("..2/file", "later")
		testkit.Must(w, os.Symlink("..2", w.path("..new")))
		testkit.Must(w, os.Rename(w.path("..new"), w.path("..data")))
		w.after(time.Second, "later")
	})
}

func TestFilesMayComeAndGo(t *testing.T) {
	watch(t, "*.yaml", func(w *watched) { w.write("a.yaml", "first") }, func(w *watched) {
		w.write("b.yaml", " second")
		w.after(time.Second, "first second")
		testkit.Must(w, os.Remove(w.path("a.yaml")))
		w.after(time.Second, " second")
	})
}

func TestHalfAFileIsNeverApplied(t *testing.T) {
	watchFile(t, func(w *watched) {
		testkit.Must(w, os.Remove(w.path("file")))
		w.after(700 * time.Millisecond)
		for n := range 10 {
			w.write("file", strings.Repeat("x", n))
			w.after(700 * time.Millisecond)
		}
		w.after(time.Second, "xxxxxxxxx")
	})
}

func TestAFileThatIsReplacedWithoutPauseStillTakesEffect(t *testing.T) {
	watchFile(t, func(w *watched) {
		for n := range 10 {
			w.replace("file", fmt.Sprint("version ", n))
			time.Sleep(150 * time.Millisecond)
		}
		if got := w.take(); len(got) == 0 || !strings.HasPrefix(got[0], "version") {
			w.Errorf("after 1.5 s: %q", got)
		}
		time.Sleep(time.Second)
		if got := w.take(); len(got) == 0 || got[len(got)-1] != "version 9" {
			w.Errorf("at the end: %q", got)
		}
	})
}

func TestABrokenVersionIsReportedOnceAndNotApplied(t *testing.T) {
	watchFile(t, func(w *watched) {
		w.write("file", "")
		w.after(time.Minute, "rejected: empty")
		w.write("file", "mended")
		w.after(time.Second, "mended")
	})
}

func TestAnErrorOutsideTheFileMendsWithoutAnotherChange(t *testing.T) {
	watchFile(t, func(w *watched) {
		w.setOutage(syscall.EMFILE)
		w.write("file", "second")
		w.after(time.Minute, "rejected: too many open files")
		w.setOutage(nil)
		w.after(2*time.Second, "second")
	})
}

func TestASignalReloadsAtOnce(t *testing.T) {
	watchFile(t, func(w *watched) {
		w.hangup <- struct{}{}
		w.after(0, "first")
		w.write("file", "second")
		w.after(200 * time.Millisecond)
		w.hangup <- struct{}{}
		w.after(0, "second")
	})
}
