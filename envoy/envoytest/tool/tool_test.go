package tool

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// ask sends one command to memcached and returns the first line of its reply.
func ask(addr, command string, wait time.Duration) (string, error) {
	conn, err := net.DialTimeout("tcp", addr, wait)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(wait)); err != nil {
		return "", err
	}
	if _, err := fmt.Fprint(conn, command, "\r\n"); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(line), err
}

func wantReply(t *testing.T, m *Memcached, command, want string) {
	t.Helper()
	if got, err := ask(m.Addr, command, patience); got != want {
		t.Fatalf("%q: got %q (%v), want %q", command, got, err, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMemcachedKeepsItemsWhileFrozenAndLosesThemOnRestart(t *testing.T) {
	m := MemcachedFor(t)
	wantReply(t, m, "set a 0 0 1\r\nx", "STORED")

	must(t, m.Freeze())
	if _, err := ask(m.Addr, "get a", 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a frozen memcached gave %v, want a timeout", err)
	}
	must(t, m.Thaw())
	wantReply(t, m, "get a", "VALUE a 0 1")

	must(t, m.Restart())
	wantReply(t, m, "get a", "END")

	must(t, m.Freeze())
	must(t, m.Stop())
	if Accepts(m.Addr) || m.PID() != 0 {
		t.Fatal("memcached is still there after Stop")
	}
}

func TestMemcachedGetsExtraFlags(t *testing.T) {
	m := MemcachedFor(t, "--disable-cas")
	wantReply(t, m, "set a 0 0 1\r\nx", "STORED")
	wantReply(t, m, "gets a", "VALUE a 0 1 0")
}

func TestAServerThatCannotStartIsReportedInItsOwnWords(t *testing.T) {
	_, err := StartMemcached(t.TempDir(), "--no-such-flag")
	if err == nil || !strings.Contains(err.Error(), "no-such-flag") {
		t.Fatalf("got %v, want memcached's complaint", err)
	}
}

func TestAnAddressIsGivenOutOnce(t *testing.T) {
	addr, err := FreeAddress()
	must(t, err)
	if claim(addr) == nil {
		t.Fatalf("%s was claimed twice", addr)
	}
}

func TestOfSeveralFetchesAtOnceOneFillsTheFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "program")
	var fills atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			err := fillOnce(dir, func(_ context.Context, draft string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(draft, "file"), nil, 0o600)
			})
			if err != nil || !exists(filepath.Join(dir, "file")) {
				t.Errorf("the folder is not whole: %v", err)
			}
		})
	}
	all.Wait()
	if fills.Load() != 1 {
		t.Fatalf("filled %d times", fills.Load())
	}
}

func TestAFailedFetchLeavesNoFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "program")
	broken := errors.New("cut off")
	if err := fillOnce(dir, func(context.Context, string) error { return broken }); !errors.Is(err, broken) || exists(dir) {
		t.Fatalf("got %v, and the folder exists: %v", err, exists(dir))
	}
}
