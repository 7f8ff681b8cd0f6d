package policy

import (
	"net/netip"
	"net/url"
	"strings"
)

// A Host is a name in lower case, without a port or a final dot. In a match it
// may start with "*.", for every name below the rest.
type Host string

// ParseHost reads a Host header or an :authority. Like nginx, it ends a name at
// the first colon. If the rest is not a port, or the name is not a plain one,
// wellFormed is false: servers then disagree on what it means.
func ParseHost(authority string) (name Host, wellFormed bool) {
	if inside, bracketed := strings.CutPrefix(authority, "["); bracketed {
		inside, port, closed := strings.Cut(inside, "]")
		if addr, err := netip.ParseAddr(inside); err == nil {
			return Host("[" + addr.WithZone("").String() + "]"), closed && (port == "" || port[0] == ':' && isPort(port[1:]))
		}
	}
	text, port, _ := strings.Cut(authority, ":")
	return hostNamed(text), isPort(port) && !strings.ContainsFunc(text, notInHostName)
}

func hostNamed(text string) Host { return Host(strings.ToLower(strings.TrimRight(text, "."))) }

func isPort(text string) bool { return strings.Trim(text, "0123456789") == "" }

func notInHostName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '-' && r != '_'
}

// hostReadings lists what an upstream might make of an authority that is not
// well formed: a name that it does not know, or any name inside it, as in
// "user@a.example" or "a.example,b.example".
func hostReadings(authority string) []Host {
	readings := []Host{""}
	if decoded, err := url.PathUnescape(authority); err == nil {
		authority = decoded
	}
	for name := range strings.FieldsFuncSeq(strings.ToLower(authority), notInHostName) {
		readings = append(readings, hostNamed(name))
	}
	return readings
}

// Covers reports whether h matches other, and every name that other matches.
func (h Host) Covers(other Host) bool {
	if domain, wild := strings.CutPrefix(string(h), "*"); wild {
		return strings.HasSuffix(string(other), domain)
	}
	return h == other
}
