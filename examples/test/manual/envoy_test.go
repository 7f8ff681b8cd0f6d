//go:build !short

package manual

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// startEnvoyWith shows that a real Envoy accepts an edit, given the certificates that samples name.
func startEnvoyWith(t *testing.T, dir string, edit envoytest.Edit) {
	t.Helper()
	peer := httptest.NewTLSServer(nil)
	defer peer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(peer.TLS.Certificates[0].PrivateKey)
	testkit.Must(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: peer.Certificate().Raw}))
	testkit.WriteFile(t, filepath.Join(dir, "ca.crt"), certificate)
	testkit.WriteFile(t, filepath.Join(dir, "envoy.crt"), certificate)
	testkit.WriteFile(t, filepath.Join(dir, "envoy.key"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	addr := peer.Listener.Addr().String()
	e, err := envoytest.Start(dir, envoytest.Options{Cupo: []string{addr}, Upstream: addr, Workers: 1, Edits: []envoytest.Edit{edit}})
	testkit.Must(t, err)
	e.Kill()
}

func curl(t *testing.T) string {
	t.Helper()
	path, err := tool.Find("curl")
	testkit.Must(t, err)
	return path
}
