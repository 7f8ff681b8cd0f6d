package policy

import (
	"net/netip"
	"slices"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

// A Per says who shares a limit's counter: the requests that agree in all of
// its parts. The parts are sorted, so their order in the file changes nothing.
type Per []Part

// A Part is one entry of a limit's per, such as ip or header:x-user.
type Part struct {
	Kind PartKind
	Name string // of a header or a param
}

// A PartKind is what a [Part] reads from a request.
type PartKind uint8

// Compound subjects are hashed in this order, so a change restarts their counters.
const (
	ByKey PartKind = iota
	ByAccount
	ByIP
	ByHeader
	ByParam
	ByMethod
	Global
)

var (
	// PartNames are the kinds as cupo.yaml writes them.
	PartNames = [...]string{ByKey: "key", ByAccount: "account", ByIP: "ip", ByHeader: "header", ByParam: "param", ByMethod: "method", Global: "global"}
	// breadths rank how many callers share a subject of each kind.
	breadths = [...]uint8{ByKey: 0, ByIP: 1, ByHeader: 1, ByParam: 1, ByAccount: 2, ByMethod: 3, Global: 3}
	everyone = counters.Bounded("global")
)

func (p Part) String() string {
	if p.Name == "" {
		return PartNames[p.Kind]
	}
	return PartNames[p.Kind] + ":" + p.Name
}

// IsHost reports whether p is header:host, whose many spellings count as one.
func (p Part) IsHost() bool { return p == Part{ByHeader, "host"} }

// Has reports whether any part is of this kind.
func (p Per) Has(k PartKind) bool {
	return slices.ContainsFunc(p, func(p Part) bool { return p.Kind == k })
}

// keyed reports whether the key alone gives the subject.
func (p Per) keyed() bool { return p[len(p)-1].Kind <= ByAccount }

func (p Per) breadth() uint8 {
	narrowest := breadths[Global]
	for _, part := range p {
		narrowest = min(narrowest, breadths[part.Kind])
	}
	return narrowest
}

// subject needs only the key if l.Per is keyed.
func (l *Limit) subject(req *check.Request, r *Route, key *keys.Key) counters.Subject {
	subject := l.partSubject(l.Per[0], req, r, key)
	for _, p := range l.Per[1:] {
		subject = subject.And(l.partSubject(p, req, r, key))
	}
	return subject
}

func (l *Limit) partSubject(p Part, req *check.Request, r *Route, key *keys.Key) counters.Subject {
	switch p.Kind {
	case ByKey:
		return key.KeySubject
	case ByAccount:
		return key.AccountSubject
	case Global:
		return everyone
	case ByIP:
		return l.addressSubject(r.proxies.clientAddress(req))
	default:
		return counters.Unbounded(PartNames[p.Kind], p.Name, l.valueOf(p, req, r))
	}
}

// addressSubject gives a part of an IPv6 /64 that has an override a counter of
// its own, or else it would spend its neighbours' smaller quota.
func (l *Limit) addressSubject(addr netip.Addr) counters.Subject {
	if unwrapIPv4(addr).Is6() && !localNAT64.Contains(addr) {
		if overridden := l.Overrides.network(addr); overridden.Bits() > subscriberBits {
			return counters.Unbounded("ip", "override", overridden.String())
		}
	}
	bytes := network(addr)
	return counters.Unbounded("ip", string(bytes[:]))
}

// valueOf is the value of a header, param or method. It is "" for all the
// requests that lack one, which therefore share a counter.
func (l *Limit) valueOf(p Part, req *check.Request, r *Route) string {
	switch p.Kind {
	case ByHeader:
		if p.IsHost() { // or each of its spellings would be a new counter
			return string(r.target.host)
		}
		return singleValue(req, p.Name)
	case ByParam:
		return r.param(l, p.Name)
	default:
		return r.target.method
	}
}
