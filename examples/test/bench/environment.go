package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// An environment is a candidate's servers, started afresh for one turn.
type environment struct {
	dir      string
	binary   string // of cupo; "" for the one built from this checkout
	profiled bool
	addrs    []string     // gRPC, one for each replica
	cupo     *stack.Stack // if the candidate is cupo
	tls      *tls.Config
	limiters []*tool.Process
	store    *tool.Process
	envoys   []*envoytest.Envoy // one, or for the module one for each replica
	timeout  time.Duration      // how long Envoy waits for a decision
	cleanups []func()
}

// run starts a server that lasts until the environment is closed.
func (e *environment) run(server *tool.Process) error {
	e.cleanups = append(e.cleanups, server.Kill)
	return server.Start()
}

func (e *environment) close() {
	for _, cleanup := range slices.Backward(e.cleanups) {
		cleanup()
	}
}

// serveLookup starts a backend that knows the workload's keys, and returns the
// line of cupo.yaml that names it.
func (e *environment) serveLookup(w workload) string {
	known := make(map[string]int, w.keys)
	for key := range w.keys {
		known[stack.Hash(secretOf(key))] = key
	}
	backend := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var asked struct{ SHA256 string }
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
			http.Error(out, err.Error(), http.StatusBadRequest)
		} else if key, ok := known[asked.SHA256]; ok {
			fmt.Fprintf(out, `{"id": %q, "account": %q}`, keyID(key), accountID(key/w.perAccount))
		} else {
			out.WriteHeader(http.StatusNotFound)
		}
	}))
	e.cleanups = append(e.cleanups, backend.Close)
	return fmt.Sprintf("lookup: {url: %q, timeout: 10s}\n", backend.URL)
}

// delay returns an address that leads to node, and holds back each of its replies.
func (e *environment) delay(node string, by time.Duration) (string, error) {
	addr, err := tool.FreeAddress()
	if err != nil {
		return "", err
	}
	proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "store", addr, node)
	if err := proxy.Start(); err != nil {
		return "", err
	}
	e.cleanups = append(e.cleanups, proxy.Stop)
	_, err = proxy.Toxics.AddToxicJson(strings.NewReader(
		fmt.Sprintf(`{"type": "latency", "stream": "downstream", "attributes": {"latency": %d}}`, by.Milliseconds())))
	return addr, err
}

// makeCertificate has the driver trust a new certificate, and returns the flags that have cupo serve it.
func (e *environment) makeCertificate() (flags []string, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	wanted := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour)}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, wanted, wanted, key.Public(), key)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	both := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	both = append(both, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)

	e.tls = &tls.Config{RootCAs: x509.NewCertPool()}
	e.tls.RootCAs.AppendCertsFromPEM(both)
	file := filepath.Join(e.dir, "tls.pem")
	return []string{"--tls-cert", file, "--tls-key", file}, errors.Join(certificateErr, privateErr, os.WriteFile(file, both, 0o600))
}
