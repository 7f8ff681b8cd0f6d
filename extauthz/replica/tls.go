package replica

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/reload"
	"github.com/cupo-ratelimit/cupo/extauthz/metrics"
)

// TLSFlags name the certificates of the gRPC port.
type TLSFlags struct {
	TLSCert     string `name:"tls-cert" placeholder:"FILE" single:"put the whole chain in one file" help:"Serve gRPC over TLS with this PEM certificate chain."`
	TLSKey      string `name:"tls-key" placeholder:"FILE" single:"there is one certificate, and one key" help:"The certificate's private key."`
	TLSClientCA string `name:"tls-client-ca" placeholder:"FILE" single:"put all the authorities in one file" help:"Accept only clients with a certificate from these authorities."`
}

// WatchCertificates loads the certificates and keeps them up to date, like the
// replica's other files. It returns a way to get the latest, or nil if TLS is off.
// Call it before [Replica.Reload].
func (r *Replica) WatchCertificates(f TLSFlags) (func() *tls.Config, error) {
	if f == (TLSFlags{}) {
		return nil, nil
	}
	var latest atomic.Pointer[tls.Config]
	return latest.Load, watch(r, metrics.TLSFile, &reload.Source[*tls.Config]{
		Paths: func() []string { return []string{f.TLSCert, f.TLSKey, f.TLSClientCA} },
		Read:  f.read,
		Apply: latest.Store,
	}, nil)
}

func (f *TLSFlags) read() (*tls.Config, error) {
	if f.TLSCert == "" || f.TLSKey == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	certificate, err := tls.LoadX509KeyPair(f.TLSCert, f.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", f.TLSCert, f.TLSKey, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}}
	if f.TLSClientCA != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs, err = readAuthorities(f.TLSClientCA)
	}
	return config, err
}

func readAuthorities(file string) (*x509.CertPool, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, nil
}
