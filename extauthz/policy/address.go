package policy

import (
	"net/netip"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// clientAddress is the zero Addr for a client that has none, as on a unix socket.
//
// Envoy appends its own peer to x-forwarded-for, and each trusted proxy has
// appended one entry before that. Whatever stands further left, the client wrote.
func clientAddress(req *wire.Request, trustedHops int) netip.Addr {
	if trustedHops > 0 {
		entries, _ := req.Header("x-forwarded-for")
		for range trustedHops {
			entries = entries[:max(strings.LastIndexByte(entries, ','), 0)]
		}
		if addr := parseAddress(entries[strings.LastIndexByte(entries, ',')+1:]); addr.IsValid() {
			return addr
		}
	}
	return parseAddress(req.Source)
}

func parseAddress(text string) netip.Addr {
	text = strings.TrimSpace(text)
	addr, err := netip.ParseAddr(text)
	if err != nil {
		// Some load balancers add the client's port.
		withPort, _ := netip.ParseAddrPort(text)
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone("")
}

// network is what an address is counted as. One IPv6 subscriber has at least a
// /64, and could otherwise use a new address for each request.
func network(addr netip.Addr) [16]byte {
	bytes := addr.As16()
	if addr.Is6() {
		clear(bytes[8:])
	}
	return bytes
}
