package main

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

// listen opens HOST:PORT or unix:PATH.
func listen(address string) (net.Listener, error) {
	path, isUnix := strings.CutPrefix(address, "unix:")
	if !isUnix {
		// Go would read "" as any port on every interface.
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, errors.New("write HOST:PORT or unix:PATH")
		}
		return net.Listen("tcp", address)
	}
	if path == "" {
		return nil, errors.New("write unix:PATH, with a path")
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
