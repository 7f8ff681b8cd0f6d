package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

type tlsFlags struct {
	TLSCert     string `name:"tls-cert" placeholder:"FILE" single:"put the whole chain in one file" help:"Serve gRPC over TLS with this PEM certificate chain."`
	TLSKey      string `name:"tls-key" placeholder:"FILE" single:"there is one certificate, and one key" help:"The certificate's private key."`
	TLSClientCA string `name:"tls-client-ca" placeholder:"FILE" single:"put all the authorities in one file" help:"Accept only clients with a certificate from these authorities."`
}

func (f *tlsFlags) read() (*tls.Config, error) {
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
