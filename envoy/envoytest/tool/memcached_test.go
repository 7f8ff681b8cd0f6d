//go:build !short

package tool

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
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
	if got, err := ask(m.Addr, command, startStopTimeout); got != want {
		t.Fatalf("%q: got %q (%v), want %q", command, got, err, want)
	}
}

func TestMemcachedKeepsItemsWhileFrozenAndLosesThemOnRestart(t *testing.T) {
	m := MemcachedFor(t)
	wantReply(t, m, "set a 0 0 1\r\nx", "STORED")

	testkit.Must(t, m.Freeze())
	if _, err := ask(m.Addr, "get a", 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a frozen memcached gave %v, want a timeout", err)
	}
	testkit.Must(t, m.Thaw())
	wantReply(t, m, "get a", "VALUE a 0 1")

	testkit.Must(t, m.Restart())
	wantReply(t, m, "get a", "END")

	testkit.Must(t, m.Freeze())
	testkit.Must(t, m.Stop())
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
