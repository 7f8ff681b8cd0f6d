package grpcserver

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"syscall"

	"google.golang.org/grpc/credentials"
)

// handshaker prepares each connection: it makes it a [backlogConn], and adds TLS
// if that is on. grpc-go's own TLS hangs up on a client that offers no ALPN, as
// Envoy's health checker by default does not, and tells nobody why.
type handshaker struct {
	credentials.TransportCredentials
	latestTLS func() *tls.Config // nil for plain text
	log       *slog.Logger
}

func (h handshaker) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	withSocket, ok := raw.(syscall.Conn)
	if !ok {
		return nil, nil, fmt.Errorf("a %T has no socket", raw)
	}
	socket, err := withSocket.SyscallConn()
	plain := &backlogConn{Conn: raw, socket: socket}
	if err != nil || h.latestTLS == nil {
		return plain, plain, err
	}

	config := h.latestTLS().Clone()
	config.NextProtos = []string{"h2"}
	config.SessionTicketsDisabled = true // no other connection has this config's ticket key
	secure := tls.Server(plain, config)
	if err := secure.Handshake(); err != nil {
		if !errors.Is(err, io.EOF) { // a TCP probe hangs up at once
			h.log.Warn("TLS handshake failed", "peer", raw.RemoteAddr().String(), "error", err)
		}
		return nil, nil, err
	}
	return secure, plain, nil
}
