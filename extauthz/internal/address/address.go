// Package address reads the addresses that flags give, HOST:PORT or unix:PATH, and listens on or dials them.
package address

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// maxSocketPath is the most that Linux takes. macOS takes 103 bytes, and says so itself.
const maxSocketPath = 107

// IsHostName reports whether text has only the characters of a host name.
var IsHostName = regexp.MustCompile(`^[\w.-]*$`).MatchString

// SocketPath returns the path of an address that is a unix socket's.
func SocketPath(address string) (path string, ok bool) { return strings.CutPrefix(address, "unix:") }

// Check says what to write instead of an address that is not valid. It makes no lookup.
func Check(address string) error {
	if path, ok := SocketPath(address); ok {
		return checkSocketPath(path)
	}
	scheme, _, isURL := strings.Cut(address, "://")
	switch {
	case isURL:
		return fmt.Errorf("write HOST:PORT or unix:PATH, with no %s://; TLS has flags of its own", scheme)
	case strings.HasPrefix(address, "/") || strings.HasPrefix(address, "./"):
		return fmt.Errorf("write a socket as unix:%s", address)
	case strings.ContainsAny(address, " \t\r\n,;"):
		return errors.New("write one HOST:PORT or unix:PATH, with nothing after it")
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return errors.New("write HOST:PORT or unix:PATH, with an IPv6 address in brackets")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("the port must be a number, at most 65535")
	}
	if host == "*" {
		return fmt.Errorf("* is not a host; to listen on every interface, write :%s", port)
	}
	if _, err := netip.ParseAddr(host); err != nil && !IsHostName(host) {
		return errors.New("the host is neither a name nor an IP address")
	}
	return nil
}

func checkSocketPath(path string) error {
	switch {
	case path == "":
		return errors.New("write unix:PATH, with a path")
	case strings.HasPrefix(path, "//") && !strings.HasPrefix(path, "///"):
		return fmt.Errorf("that could be either of two paths; write unix:/%s, or unix:%[1]s for one in this folder", path[2:])
	case len(path) > maxSocketPath:
		return fmt.Errorf("a socket's path can have at most %d bytes", maxSocketPath)
	}
	return nil
}
