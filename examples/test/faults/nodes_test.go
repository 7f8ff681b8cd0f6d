//go:build !short

package faults

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

func TestNodesMayBeListedInAnyOrderAndANewOneRestartsOnlyItsShare(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Replicas: 2, Nodes: 3, NoEnvoy: true})
	a, b, added := s.Memcached[0].Addr, s.Memcached[1].Addr, s.Memcached[2]
	s.restartWith(0, "--memcached", a+","+b)
	s.restartWith(1, "--memcached", b+","+a)
	for i := range keyCount {
		s.direct[0].spends(get("local", key(i)), 60, 59)
		s.direct[1].spends(get("local", key(i)), 59, 58)
	}

	// While the lists differ, a moved account has a counter on each of two nodes.
	s.restartWith(1, "--memcached", strings.Join([]string{b, added.Addr, a}, ","))
	moved := 0
	for i := range keyCount {
		r := get("local", key(i))
		if s.direct[1].remaining("local", key(i)) == 60 {
			moved++
			s.direct[1].spends(r, 60, 59)
			s.direct[0].spends(r, 58, 57)
		} else {
			s.direct[1].spends(r, 58, 57)
			s.direct[0].spends(r, 57, 56)
		}
	}
	if onAdded := len(itemsOf(t, added, "local")); moved != onAdded || moved == 0 || moved > 2*keyCount/3 {
		t.Errorf("%d of %d counters restarted, and the new node holds %d", moved, keyCount, onAdded)
	}
}

func TestADownNodeKeepsItsShareAndTheOthersCarryOn(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Nodes: 2, NoEnvoy: true})
	for i := range keyCount {
		s.direct[0].spends(get("deny", key(i)), 60, 59)
	}
	share := len(itemsOf(t, s.Memcached[0], "deny"))
	s.Memcached[0].Kill()
	s.awaitNodes(0, 1)
	answers := map[Answer]int{}
	for i := range keyCount {
		answers[s.direct[0].ask(get("deny", key(i)))]++
	}
	if share == 0 || answers[Answer{http.StatusServiceUnavailable, NoHeader}] != share || answers[Answer{http.StatusOK, 58}] != keyCount-share {
		t.Errorf("the node held %d of %d accounts, and the answers are %v", share, keyCount, answers)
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
	connect := func(flags ...string) {
		s.Replicas[0].Args = append([]string(nil), plain...)
		s.restartWith(0, flags...)
	}
	counts := func(flags ...string) {
		t.Helper()
		connect(flags...)
		s.direct[0].spends(get("deny", key(0)), 60, 58)
	}
	refuses := func(why string, flags ...string) {
		t.Helper()
		connect(flags...)
		stacktest.AwaitLog(t, s.Replicas[0], why)
		s.direct[0].want(get("deny", key(0)), http.StatusServiceUnavailable, NoHeader)
	}

	secure := tool.MemcachedFor(t, "-Y", s.Path("users"), "-Z", "-o", "ssl_chain_cert="+s.Path("cert.pem")+",ssl_key="+s.Path("key.pem")).Addr
	counts("--memcached", secure, "--memcached-ca", "cert.pem", "--memcached-auth-file", "users")
	refuses("authentication failure", "--memcached", secure, "--memcached-ca", "cert.pem", "--memcached-auth-file", "wrong")
	refuses("certificate", "--memcached", secure, "--memcached-auth-file", "users", "--memcached-tls")
	if log := s.Replicas[0].Log(); strings.Contains(log, "s3cret") || strings.Contains(log, "n0t-it") {
		t.Errorf("a password is in the log:\n%s", log)
	}

	_, port, err := net.SplitHostPort(tool.MemcachedFor(t, "-l", "::1").Addr)
	testkit.Must(t, err)
	counts("--memcached", "[::1]:"+port)
	counts("--memcached", "unix:"+socketNode(t))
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
