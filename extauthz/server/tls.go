package server

import (
	"errors"
	"io"
	"log/slog"
	"net"

	"google.golang.org/grpc/credentials"
)

// loggedTLS reports failed handshakes, which grpc-go keeps to itself and Envoy
// shows only as an unhealthy replica.
type loggedTLS struct {
	credentials.TransportCredentials
	log *slog.Logger
}

func (l loggedTLS) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := l.TransportCredentials.ServerHandshake(raw)
	if err != nil && !errors.Is(err, io.EOF) { // a TCP probe hangs up at once
		l.log.Warn("TLS handshake failed", "peer", raw.RemoteAddr().String(), "error", err)
	}
	return conn, info, err
}
