package policy

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

// Proxies says which of the hops in front of Envoy are the operator's own, and
// so are believed about who called them. At most one of the fields is set.
type Proxies struct {
	Hops     int            // trusted_hops
	Networks []netip.Prefix // trusted_proxies
}

// clientAddress is the zero Addr for a client that has none, as on a unix socket.
//
// Each proxy appends its own peer to x-forwarded-for, so the walk goes from
// Envoy's peer leftwards, for as long as the hops are trusted. Whatever stands
// further left, the client wrote.
func (p *Proxies) clientAddress(req *check.Request) netip.Addr {
	peer := parseAddress(req.Source)
	if p.Hops == 0 && !p.trusts(peer) {
		return peer
	}
	entries, _ := req.Header("x-forwarded-for")
	if rest, last := cutLastEntry(entries); appendedByEnvoy(last, peer) {
		entries = rest
	}
	if p.Hops > 0 {
		var client netip.Addr
		for range p.Hops {
			entries, client = cutLastEntry(entries)
		}
		if client.IsValid() {
			return client
		}
		return peer
	}
	client := peer
	for p.trusts(client) {
		var next netip.Addr
		if entries, next = cutLastEntry(entries); !next.IsValid() {
			break
		}
		client = next
	}
	return client
}

// trusts takes a peer with no address for a proxy: only a process on Envoy's
// own host can connect to a unix socket.
func (p *Proxies) trusts(addr netip.Addr) bool {
	return slices.ContainsFunc(p.Networks, func(network netip.Prefix) bool { return !addr.IsValid() || network.Contains(addr) })
}

// appendedByEnvoy reports whether the last entry of x-forwarded-for is Envoy's
// own. Envoy appends none under skip_xff_append, or for a unix socket. For a
// peer on loopback it appends its host's address in place of the peer's. That
// can't be told from a client's, so there it is assumed.
func appendedByEnvoy(last, peer netip.Addr) bool {
	return peer.IsValid() && last == peer || peer == netip.IPv6Loopback() || peer == netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// cutLastEntry skips empty entries, as HTTP's rule for lists asks.
func cutLastEntry(list string) (rest string, last netip.Addr) {
	list = strings.TrimRight(list, ", \t")
	comma := strings.LastIndexByte(list, ',')
	return list[:comma+1], parseAddress(list[comma+1:])
}

// parseAddress reads an address as proxies write it: bare, or with quotes,
// brackets, a port or a zone. Anything else gives the zero Addr.
func parseAddress(text string) netip.Addr {
	text = strings.Trim(text, " \t\"")
	if inside, bracketed := strings.CutPrefix(text, "["); bracketed {
		text, _, _ = strings.Cut(inside, "]")
	}
	addr, err := netip.ParseAddr(text)
	if colon := strings.LastIndexByte(text, ':'); err != nil && colon >= 0 {
		addr, _ = netip.ParseAddr(text[:colon])
	}
	return addr.Unmap().WithZone("")
}

var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")    // RFC 6052
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")  // RFC 8215
	translated = netip.MustParsePrefix("::ffff:0:0:0/96") // RFC 2765
	compatible = netip.MustParsePrefix("::/96")           // RFC 4291
	sixToFour  = netip.MustParsePrefix("2002::/16")       // RFC 3056
	teredo     = netip.MustParsePrefix("2001::/32")       // RFC 4380
)

// unwrapIPv4 is the IPv4 address that a translator or a tunnel has put inside
// addr, or else addr itself.
func unwrapIPv4(addr netip.Addr) netip.Addr {
	b := addr.As16()
	switch {
	case !addr.Is6(), addr.IsLoopback():
		return addr
	case nat64.Contains(addr), translated.Contains(addr), compatible.Contains(addr):
		return netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:6]))
	case teredo.Contains(addr):
		return netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})
	}
	return addr
}

// subscriberBits is the size of network that one IPv6 subscriber has at least.
const subscriberBits = 64

// network is what an address is counted as: an IPv4 address, or an IPv6 /64,
// within which a client could use a new address for each request.
func network(addr netip.Addr) [16]byte {
	addr = unwrapIPv4(addr)
	bytes := addr.As16()
	// A local translator may put the IPv4 address at any of several places, so all of it counts.
	if addr.Is6() && !localNAT64.Contains(addr) {
		clear(bytes[subscriberBits/8:])
	}
	return bytes
}
