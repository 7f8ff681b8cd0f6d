package module

import (
	"net"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

// unknownPeer stands for a peer that Envoy will not name. It is not "", which
// means a unix socket, and so a proxy whose x-forwarded-for is believed.
const unknownPeer = "0.0.0.0"

// readRequest fills req with what ext_authz would have sent. All of its text is
// copied into one new buffer, as Envoy's may be freed during the decision.
func readRequest(req *check.Request, from Exchange) {
	req.Policy = from.Policy()
	source := peerAddress(from)
	req.Headers = from.AppendRequestHeaders(req.Headers)

	size := len(source)
	for _, h := range req.Headers {
		size += len(h.Name) + len(h.Value)
	}
	var buffer strings.Builder
	buffer.Grow(size)
	keep := func(text string) string {
		buffer.WriteString(text)
		return buffer.String()[buffer.Len()-len(text):]
	}

	req.Source = keep(source)
	for i := range req.Headers {
		h := &req.Headers[i]
		h.Name, h.Value = keep(h.Name), keep(h.Value)
		switch h.Name {
		case ":method":
			req.Method = h.Value
		case ":authority":
			req.Host = h.Value
		case ":path":
			req.Path = h.Value
		}
	}
}

// peerAddress is the IP address of the TCP or PROXY-protocol peer, or "" for a unix socket.
//
// That is usually Envoy's remote address. But Envoy can be set to take that from
// x-forwarded-for, which the client may have written. Such an address has port 0.
func peerAddress(from Exchange) string {
	ip, port := splitAddress(from.RemoteAddress())
	if port != "0" {
		return ip
	}
	socket := from.SocketAddress()
	if socket == "" {
		return unknownPeer
	}
	ip, _ = splitAddress(socket)
	return ip
}

// splitAddress returns nothing for a unix socket, whose address is a path.
func splitAddress(address string) (ip, port string) {
	ip, port, _ = net.SplitHostPort(address)
	return ip, port
}

func hasHeader(req *check.Request, name string) bool {
	return slices.ContainsFunc(req.Headers, func(h check.Header) bool { return h.Name == name })
}
