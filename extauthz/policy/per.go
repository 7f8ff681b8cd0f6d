package policy

import (
	"net/netip"
	"slices"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// A per says who shares a limit's counter: the requests that agree in all of
// its parts. The parts are sorted, so their order in the file changes nothing.
type per []part

type part struct {
	kind kind
	name string // of a header or a param
}

type kind uint8

// Compound subjects are hashed in this order, so a change restarts their counters.
const (
	byKey kind = iota
	byAccount
	byIP
	byHeader
	byParam
	byMethod
	global
)

var (
	kindNames = [...]string{byKey: "key", byAccount: "account", byIP: "ip", byHeader: "header", byParam: "param", byMethod: "method", global: "global"}
	// breadths rank how many callers share a subject of each kind.
	breadths = [...]uint8{byKey: 0, byIP: 1, byHeader: 1, byParam: 1, byAccount: 2, byMethod: 3, global: 3}
	everyone = counters.Known("global")
)

func (p part) String() string {
	if p.name == "" {
		return kindNames[p.kind]
	}
	return kindNames[p.kind] + ":" + p.name
}

func (p part) isHost() bool { return p == part{byHeader, "host"} }

func (p per) has(k kind) bool {
	return slices.ContainsFunc(p, func(p part) bool { return p.kind == k })
}

// keyed reports whether the key alone gives the subject.
func (p per) keyed() bool { return p[len(p)-1].kind <= byAccount }

func (p per) breadth() uint8 {
	narrowest := breadths[global]
	for _, part := range p {
		narrowest = min(narrowest, breadths[part.kind])
	}
	return narrowest
}

// subject needs only the key if l.per is keyed.
func (l *Limit) subject(req *wire.Request, r *Route, key *keys.Key) counters.Subject {
	subject := l.partSubject(l.per[0], req, r, key)
	for _, p := range l.per[1:] {
		subject = subject.And(l.partSubject(p, req, r, key))
	}
	return subject
}

func (l *Limit) partSubject(p part, req *wire.Request, r *Route, key *keys.Key) counters.Subject {
	switch p.kind {
	case byKey:
		return key.KeySubject
	case byAccount:
		return key.AccountSubject
	case global:
		return everyone
	case byIP:
		return l.addressSubject(r.proxies.clientAddress(req))
	default:
		return counters.Stranger(kindNames[p.kind], p.name, l.text(p, req, r))
	}
}

// addressSubject gives a part of an IPv6 /64 that has an override a counter of
// its own, or else it would spend its neighbours' smaller quota.
func (l *Limit) addressSubject(addr netip.Addr) counters.Subject {
	if unwrapIPv4(addr).Is6() && !localNAT64.Contains(addr) {
		if overridden := l.overrides.network(addr); overridden.Bits() > subscriberBits {
			return counters.Stranger("ip", "override", overridden.String())
		}
	}
	bytes := network(addr)
	return counters.Stranger("ip", string(bytes[:]))
}

// text is the value of a header, param or method. It is "" for all the
// requests that lack one, which therefore share a counter.
func (l *Limit) text(p part, req *wire.Request, r *Route) string {
	switch p.kind {
	case byHeader:
		if p.isHost() { // or each of its spellings would be a new counter
			return string(r.target.host)
		}
		return singleValue(req, p.name)
	case byParam:
		return r.param(l, p.name)
	default:
		return r.target.method
	}
}
