package address

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"
)

// Dial connects to an address that has passed [Check].
func Dial(ctx context.Context, address string) (net.Conn, error) {
	if path, ok := SocketPath(address); ok {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Listen opens an address that has passed [Check].
func Listen(address string) (net.Listener, error) {
	path, isUnix := SocketPath(address)
	if !isUnix {
		return net.Listen("tcp", address)
	}
	if isStaleSocket(path) {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	return net.Listen("unix", path)
}

// isStaleSocket reports whether path is a socket that a killed process left behind.
func isStaleSocket(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
