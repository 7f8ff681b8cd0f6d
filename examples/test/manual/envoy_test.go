package manual

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// startEnvoyWith shows that a real Envoy accepts an edit, given the certificates that samples name.
func startEnvoyWith(t *testing.T, dir string, edit envoytest.Edit) {
	t.Helper()
	peer := httptest.NewTLSServer(nil)
	defer peer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(peer.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: peer.Certificate().Raw}))
	write(t, filepath.Join(dir, "ca.crt"), certificate)
	write(t, filepath.Join(dir, "envoy.crt"), certificate)
	write(t, filepath.Join(dir, "envoy.key"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	addr := peer.Listener.Addr().String()
	e, err := envoytest.Start(dir, envoytest.Options{Cupo: []string{addr}, Upstream: addr, Workers: 1, Edits: []envoytest.Edit{edit}})
	if err != nil {
		t.Fatal(err)
	}
	e.Kill()
}

func curl(t *testing.T) string {
	t.Helper()
	path, err := tool.Find("curl")
	if err != nil {
		t.Fatal(err)
	}
	return path
}
