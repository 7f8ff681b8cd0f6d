package memcached

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

func writeFile(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantDown(t *testing.T, o Options, why string) {
	t.Helper()
	if state := open(t, o).Nodes()[0]; state.Up || !strings.Contains(state.Error, why) {
		t.Errorf("the node is %+v, want it down with %q", state, why)
	}
}

func TestRealNode_ASCIIAuthentication(t *testing.T) {
	nodes := []string{tool.MemcachedFor(t, "-Y", writeFile(t, "users", []byte("cupo:s3cret\n"))).Addr}
	wantSwap(t, open(t, Options{Nodes: nodes, User: "cupo", Password: "s3cret"}), true, "one", counters.Version{})
	wantDown(t, Options{Nodes: nodes, User: "cupo", Password: "wrong"}, "authentication failure")
	wantDown(t, Options{Nodes: nodes}, "CLIENT_ERROR")
}

func TestRealNode_TLS(t *testing.T) {
	// httptest has a certificate for 127.0.0.1.
	source := httptest.NewTLSServer(nil)
	source.Close()
	key, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certFile := writeFile(t, "cert", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}))
	keyFile := writeFile(t, "key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	nodes := []string{tool.MemcachedFor(t, "-Z", "-o", "ssl_chain_cert="+certFile+",ssl_key="+keyFile).Addr}

	roots := x509.NewCertPool()
	wantDown(t, Options{Nodes: nodes, TLS: &tls.Config{RootCAs: roots.Clone()}}, "certificate")
	roots.AddCert(source.Certificate())
	wantSwap(t, open(t, Options{Nodes: nodes, TLS: &tls.Config{RootCAs: roots}}), true, "one", counters.Version{})
}

func TestRealNode_IPv6AndHostNames(t *testing.T) {
	_, port, _ := net.SplitHostPort(tool.MemcachedFor(t, "-l", "::1").Addr)
	stored := wantSwap(t, open(t, Options{Nodes: []string{"[::1]:" + port}}), true, "one", counters.Version{})
	if after, err := open(t, Options{Nodes: []string{"localhost:" + port}}).nodes[0].Get("item"); err != nil || after.Version.Token != stored.Version.Token {
		t.Errorf("by name: %+v, %v", after, err)
	}
}

func TestRealNode_UnixSockets(t *testing.T) {
	server := tool.MemcachedFor(t)
	server.Kill()
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	socket := filepath.Join(dir, "memcached")
	server.Args, server.Ready = append(server.Args, "-s", socket, "-p", "0"), nil
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	p := open(t, Options{Nodes: []string{socket}, Dial: func(_ context.Context, path string) (net.Conn, error) { return net.Dial("unix", path) }})
	waitFor(t, p, true)
	wantSwap(t, p, true, "one", counters.Version{})
}
