package server

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"

	"google.golang.org/grpc/credentials"
)

// handshaker is grpc-go's TLS with a handshake of its own. The stock one hangs
// up on a client that offers no ALPN, as Envoy's health checker by default does
// not, and tells nobody why.
type handshaker struct {
	credentials.TransportCredentials
	latest func() *tls.Config
	log    *slog.Logger
}

func (h handshaker) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config := h.latest().Clone()
	config.NextProtos = []string{"h2"}
	config.SessionTicketsDisabled = true // no other connection has this config's ticket key
	conn := tls.Server(raw, config)
	if err := conn.Handshake(); err != nil {
		if !errors.Is(err, io.EOF) { // a TCP probe hangs up at once
			h.log.Warn("TLS handshake failed", "peer", raw.RemoteAddr().String(), "error", err)
		}
		return nil, nil, err
	}
	return conn, credentials.TLSInfo{State: conn.ConnectionState()}, nil
}
