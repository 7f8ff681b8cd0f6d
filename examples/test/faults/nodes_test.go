//go:build !short

package faults

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

func TestNodesMayBeListedInAnyOrder(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Nodes: 3, NoEnvoy: true})
	s.addReplica("--memcached", s.nodeList(2, 0, 1))
	for i := range keyCount {
		s.spendInTurn("local", key(i), 60, 56)
	}
	stored := 0
	for _, node := range s.Memcached {
		stored += len(itemsOf(t, node, "local"))
	}
	if stored != keyCount {
		t.Errorf("the nodes hold %d items for %d keys", stored, keyCount)
	}
}

func TestANodeThatClosesIdleConnectionsIsNeverTakenToBeDown(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Nodes: 2, NoEnvoy: true, MemcachedFlags: []string{"-o", "idle_timeout=4"}})
	// These are younger than the replica's connections, which would be closed first.
	var idle []net.Conn
	for _, node := range s.Memcached {
		conn, err := net.Dial("tcp", node.Addr)
		testkit.Must(t, err)
		defer conn.Close()
		testkit.Must(t, conn.SetDeadline(time.Now().Add(longTimeout)))
		idle = append(idle, conn)
	}
	for _, conn := range idle {
		_, err := io.ReadAll(conn)
		testkit.Must(t, err)
	}
	for i := range keyCount {
		s.direct[0].spends(get("deny", key(i)), 60, 59)
	}
	s.wantNoNodeWasDown()
}

func TestANodeThatFreezesWhileIdleIsShownAsDown(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Nodes: 2, NoEnvoy: true, Flags: []string{"--memcached-timeout", silence}})
	for _, node := range s.Memcached {
		testkit.Must(t, node.Freeze())
		stacktest.AwaitMetric(t, s.Replicas[0], "cupo_memcached_up", 0, node.Addr)
		s.awaitNodes(0, 1)
		testkit.Must(t, node.Thaw())
		s.awaitNodes(0, 2)
	}
}

// twemproxy spreads one client's commands over its connections, so a read can overtake a write.
func TestALimitIsExactThroughTwemproxy(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Replicas: 3, NoEnvoy: true, Via: viaTwemproxy(t)})
	wantStatuses(t, askAll(4000, 24, func(n int) Answer { return s.direct[n%3].ask(get("three-thousand", key(0))) }), 3000, 1000)
	s.wantNoNodeWasDown()
}

func viaTwemproxy(t *testing.T) func(int, string) (string, error) {
	t.Helper()
	path, errFind := tool.Find("nutcracker")
	addr, errAddr := tool.FreeAddress()
	stats, errStats := tool.FreeAddress()
	testkit.Must(t, errors.Join(errFind, errAddr, errStats))
	statsHost, statsPort, _ := strings.Cut(stats, ":")
	dir := t.TempDir()
	proxy := &tool.Process{
		Path: path, Dir: dir, LogFile: dir + "/log", Ready: func() bool { return tool.Accepts(addr) },
		Args: []string{"-c", "pool.yaml", "-o", "log", "-p", "pid", "-a", statsHost, "-s", statsPort},
	}
	t.Cleanup(proxy.Kill)
	return func(replica int, node string) (string, error) {
		if replica > 0 {
			return addr, nil
		}
		testkit.WriteFile(t, dir+"/pool.yaml", fmt.Sprintf("pool:\n  listen: %s\n  server_connections: 4\n  servers:\n    - %s:1\n", addr, node))
		return addr, proxy.Start()
	}
}

func TestDeploymentsWithDifferentPrefixesShareANodeAndNoCount(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Replicas: 2, NoEnvoy: true})
	s.restartWith(1, "--memcached-prefix", "staging")
	s.direct[0].hasLeft(get("deny", key(0)), 60)
	s.direct[1].hasLeft(get("deny", key(0)), 60)
}

// The policy is deny, so a request passes only if memcached counted it.
func TestEachWayToReachANodeWorksThroughTheFlags(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{InProcess: true, NoEnvoy: true, Files: tlsFiles(t)})
	testkit.Must(t, s.WriteFile("users", "cupo:s3cret\n"))
	testkit.Must(t, s.WriteFile("wrong", "cupo:n0t-it\n"))
	plain := s.Replicas[0].Args
	connect := func(node string, flags []string) {
		s.Replicas[0].Args = slices.Concat(plain, flags)
		s.restartWith(0, "--memcached", node)
	}
	counts := func(node string, flags ...string) {
		t.Helper()
		connect(node, flags)
		s.direct[0].spends(get("deny", key(0)), 60, 58)
	}
	refuses := func(why, node string, flags ...string) {
		t.Helper()
		connect(node, flags)
		stacktest.AwaitLog(t, s.Replicas[0], why)
		s.direct[0].want(get("deny", key(0)), http.StatusServiceUnavailable, NoHeader)
	}

	secure := tool.MemcachedFor(t, "-Y", s.Path("users"), "-Z", "-o", "ssl_chain_cert="+s.Path("cert.pem")+",ssl_key="+s.Path("key.pem")).Addr
	counts(secure, "--memcached-ca", "cert.pem", "--memcached-auth-file", "users")
	refuses("authentication failure", secure, "--memcached-ca", "cert.pem", "--memcached-auth-file", "wrong")
	refuses("certificate", secure, "--memcached-auth-file", "users", "--memcached-tls")
	if log := s.Replicas[0].Log(); strings.Contains(log, "s3cret") || strings.Contains(log, "n0t-it") {
		t.Errorf("a password is in the log:\n%s", log)
	}

	_, port, err := net.SplitHostPort(tool.MemcachedFor(t, "-l", "::1").Addr)
	testkit.Must(t, err)
	counts("[::1]:" + port)
	counts("unix:" + socketNode(t))
}

// tlsFiles are httptest's certificate for 127.0.0.1, and its key.
func tlsFiles(t *testing.T) map[string]string {
	t.Helper()
	source := httptest.NewTLSServer(nil)
	source.Close()
	private, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	testkit.Must(t, err)
	return map[string]string{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}
}

func socketNode(t *testing.T) (path string) {
	t.Helper()
	dir, err := os.MkdirTemp("", "") // t.TempDir is too long for a socket's path
	testkit.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	path = dir + "/memcached"
	node := tool.MemcachedFor(t)
	node.Args = append(node.Args, "-s", path, "-p", "0")
	node.Ready = func() bool {
		conn, err := net.Dial("unix", path)
		return err == nil && conn.Close() == nil
	}
	testkit.Must(t, node.Restart())
	return path
}
