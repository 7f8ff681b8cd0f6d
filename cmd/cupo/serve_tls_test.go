//go:build !short

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// certify writes NAME.crt and NAME.key: a new certificate that is its own authority.
func (s *serveProcess) certify(name string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Must(s.t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testkit.Must(s.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testkit.Must(s.t, err)
	s.write(name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	s.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
}

// client trusts server.crt as it is now, and shows the certificates named.
func (s *serveProcess) client(names ...string) credentials.TransportCredentials {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(testkit.ReadFile(s.t, s.path("server.crt"))))
	config := &tls.Config{RootCAs: roots}
	for _, name := range names {
		certificate, err := tls.LoadX509KeyPair(s.path(name+".crt"), s.path(name+".key"))
		testkit.Must(s.t, err)
		config.Certificates = append(config.Certificates, certificate)
	}
	return credentials.NewTLS(config)
}

func TestServeReloadsItsCertificateAndKeepsTheLastGoodPair(t *testing.T) {
	s := newServeProcess(t)
	s.certify("server")
	s.start("--tls-cert", "server.crt", "--tls-key", "server.key").expect("a", 0)
	s.connect(s.client())
	s.expect("a", 200)

	s.certify("server")
	s.awaitLog("msg=loaded file=tls", 2)
	s.expect("a", 200) // on the old connection
	testkit.Eventually(t, "the new certificate to be shown", func() bool { s.connect(s.client()); return s.check("a") == 429 })

	s.write("server.key", "")
	s.awaitLog(`stays in force" file=tls`, 1)
	s.connect(s.client())
	s.expect("b", 200)
}

func TestServeUnderMutualTLSAdmitsOnlyItsAuthoritysClients(t *testing.T) {
	s := newServeProcess(t)
	for _, name := range []string{"server", "envoy", "other"} {
		s.certify(name)
	}
	s.start("--tls-cert", "server.crt", "--tls-key", "server.key", "--tls-client-ca", "envoy.crt")
	for _, client := range []credentials.TransportCredentials{s.client(), s.client("other")} {
		s.connect(client)
		s.expect("a", 0)
	}
	s.awaitLog("TLS handshake failed", 1)

	e, err := envoytest.Start(s.Dir, envoytest.Options{Cupo: []string{s.listen}, Timeout: time.Minute, Workers: 1, Edits: []envoytest.Edit{
		envoytest.Set(envoytest.Clusters+"/cupo/transport_socket", fmt.Sprintf(`
name: tls
typed_config:
  "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
  common_tls_context:
    tls_certificates: [{certificate_chain: {filename: %q}, private_key: {filename: %q}}]
    validation_context: {trusted_ca: {filename: %q}}`, s.path("envoy.crt"), s.path("envoy.key"), s.path("server.crt"))),
	}})
	testkit.Must(t, err)
	defer e.Kill()
	response := testkit.Get(t, e.URL()+"/ping", "X-API-Key", "secret-a")
	if response.Status != http.StatusOK || response.Header.Get("RateLimit-Remaining") != "1" {
		t.Errorf("through Envoy: %d, %v", response.Status, response.Header)
	}
	testkit.Eventually(t, "Envoy's health check to pass", func() bool { n, _ := e.Stat("cluster.cupo.health_check.success"); return n > 0 })

	former := s.client("envoy")
	s.certify("envoy")
	testkit.Eventually(t, "the former client to be refused", func() bool { s.connect(former); return s.check("b") == 0 })
	s.connect(s.client("envoy"))
	s.expect("a", 200)
}

func TestServeCountsInMemcachedOverTLSWithALoginAndAPrefix(t *testing.T) {
	s := newServeProcess(t)
	s.certify("cache")
	s.write("users", "cupo:pass:word\n")
	s.write("login", "\ufeffcupo:pass:word\r\n")
	node := tool.MemcachedFor(t, "-Y", s.path("users"), "-Z", "-o", "ssl_chain_cert="+s.path("cache.crt")+",ssl_key="+s.path("cache.key"))
	restart := func(prefix string) {
		s.Kill()
		s.start("--memcached", node.Addr, "--memcached-ca", "cache.crt", "--memcached-auth-file", "login",
			"--memcached-timeout", "10s", "--memcached-prefix", prefix)
	}
	restart("blue")
	s.expect("a", 200)
	restart("green")
	s.expect("a", 200, 200, 429)
	restart("blue")
	s.expect("a", 200, 429)
}
