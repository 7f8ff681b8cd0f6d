package tool

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
)

// Memcached is a real memcached. Restart brings it back empty, on the same address.
type Memcached struct {
	Process
	Addr string
}

// StartMemcached starts memcached on a free loopback port, with its log in dir.
// Flags are added to its command line, and win over those set here.
func StartMemcached(dir string, flags ...string) (*Memcached, error) {
	path, err := Find("memcached")
	if err != nil {
		return nil, err
	}
	addr, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	args := []string{"--listen", host, "--port", port, "--udp-port", "0"}
	if os.Geteuid() == 0 {
		// memcached asks root for a user, and changing to another would untie it from this process.
		args = append(args, "--user", "root")
	}
	m := &Memcached{Addr: addr, Process: Process{
		Path:    path,
		Args:    append(args, flags...),
		LogFile: filepath.Join(dir, "memcached-"+port+".log"),
		Ready:   func() bool { return Accepts(addr) },
	}}
	if err := m.Start(); err != nil {
		return nil, err
	}
	return m, nil
}

// Stats returns the whole numbers among memcached's statistics.
func (m *Memcached) Stats() (map[string]int64, error) {
	conn, err := net.Dial("tcp", m.Addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "stats\r\nquit\r\n"); err != nil {
		return nil, err
	}
	stats, lines := map[string]int64{}, bufio.NewScanner(conn)
	for lines.Scan() {
		var name string
		var value int64
		if _, err := fmt.Sscanf(lines.Text()+"\n", "STAT %s %d\n", &name, &value); err == nil {
			stats[name] = value
		}
	}
	return stats, lines.Err()
}

// T is the part of testing.TB that is used here. Importing testing itself would
// add it to every program that imports this package.
type T interface {
	Helper()
	Fatal(args ...any)
	TempDir() string
	Cleanup(func())
}

// MemcachedFor starts a memcached that lasts as long as the test.
func MemcachedFor(t T, flags ...string) *Memcached {
	t.Helper()
	m, err := StartMemcached(t.TempDir(), flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Kill)
	return m
}
