package policy

import (
	"net/http"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/paths"
)

// A Route is what the configuration makes of a request, before its key is checked.
type Route struct {
	Kind RouteKind
	// Policy is set if Kind is [Routed], and may be if it is [Ambiguous]. For a
	// request with no key it is already the one that anonymous names.
	Policy *Policy
	// Shadow says that the client is to see no change, whatever the verdict.
	Shadow bool
	// ShadowAmbiguous says that the route would be [Ambiguous] if the policy's
	// shadow limits were enforced.
	ShadowAmbiguous bool
	// Secret is the API key, if the policy needs one and the request has one.
	Secret string
	// Bearer says that Secret came as a bearer token.
	Bearer bool

	target   target
	chosenBy *Match // the match that chose the policy, for its {params}
	proxies  *Proxies
}

// A RouteKind says whether a request found its policy.
type RouteKind uint8

// The kinds of route.
const (
	NoPolicy  RouteKind = iota // an unknown name, or no match and no default: 500
	Ambiguous                  // a path or host that upstreams read in different ways: 400
	Preflight                  // a CORS preflight, to be let through uncounted
	Routed
)

// Route finds the one policy that applies to req, and holds its path and host
// to the rule that no upstream's reading of them may change what it is charged.
func (s *Set) Route(req *check.Request) Route {
	if req.Policy != "" && s.ByName[req.Policy] == nil {
		return Route{Kind: NoPolicy}
	}
	t, readings, ok := s.read(req)
	if !ok {
		return s.ambiguousRoute(req, &t, readings)
	}
	p := s.choose(req, &t)
	for i := range readings {
		if s.choose(req, &readings[i]) != p {
			return s.ambiguousRoute(req, &t, readings)
		}
	}
	switch {
	case s.AllowPreflight && isPreflight(req):
		return Route{Kind: Preflight}
	case p == nil:
		return Route{Kind: NoPolicy}
	}

	r := Route{Kind: Routed, Policy: p, Shadow: p.Shadow, target: t, chosenBy: &p.Match, proxies: &s.Proxies}
	if r.Secret, r.Bearer = p.secret(req); r.Secret == "" && p.Anonymous != nil {
		r.Policy, r.Shadow = p.Anonymous, p.Shadow || p.Anonymous.Shadow
	}
	r.checkReadings(req, readings)
	return r
}

// maxHostReadings is more than any honest client's Host has.
const maxHostReadings = 8

// read returns what a request asks for, and the other things that an upstream
// might take it to ask for. It leaves out a path or host that no setting reads.
// ok is false if the path has a dot segment, or the readings are too many to list.
func (s *Set) read(req *check.Request) (t target, readings []target, ok bool) {
	t.method = strings.ToUpper(req.Method)
	if s.ReadsHosts {
		var wellFormed bool
		if t.host, wellFormed = ParseHost(req.Host); !wellFormed {
			for _, name := range hostReadings(req.Host) {
				readings = append(readings, target{method: t.method, host: name})
			}
		}
	}
	if !paths.Valid(req.Path) || len(readings) > maxHostReadings {
		return t, readings, false
	}
	if !s.ReadsPaths {
		return t, readings, true
	}
	t.path = paths.Parse(req.Path)
	otherPaths, ok := t.path.Readings(s.EncodedSlashes)
	otherHosts := len(readings)
	for i := range otherHosts {
		readings[i].path = t.path
	}
	for _, path := range otherPaths {
		readings = append(readings, target{t.method, t.host, path})
		for i := range otherHosts {
			readings = append(readings, target{t.method, readings[i].host, path})
		}
	}
	return t, readings, ok
}

func (s *Set) choose(req *check.Request, t *target) *Policy {
	if req.Policy != "" {
		return s.ByName[req.Policy]
	}
	p := s.firstMatch(req, t)
	if t.method == http.MethodHead && (p == nil || !p.Match.NamesHEAD()) {
		// HEAD follows GET, as in routers, unless that would spare it a key.
		ofGET, otherwise := s.firstMatch(req, t.asGET()), p
		if otherwise == nil {
			otherwise = s.Default
		}
		if ofGET != nil && (!ofGET.waivesKey(req) || otherwise != nil && otherwise.waivesKey(req)) {
			p = ofGET
		}
	}
	if p == nil {
		return s.Default
	}
	return p
}

func (s *Set) firstMatch(req *check.Request, t *target) *Policy {
	for _, p := range s.Matched {
		if p.Match.matches(req, t) {
			return p
		}
	}
	return nil
}

// waivesKey reports whether p would let req through without a good key.
func (p *Policy) waivesKey(req *check.Request) bool {
	if p.Anonymous != nil && !p.Shadow {
		secret, _ := p.secret(req)
		return secret == ""
	}
	return !p.NeedsKey || p.Shadow
}

// ambiguousRoute is the route of a request whose path or host says nothing sure. It is
// only in shadow if every policy that another reading could lead to is: or else
// /trial/../paid would reach the upstream without a key.
func (s *Set) ambiguousRoute(req *check.Request, t *target, readings []target) Route {
	p := s.ByName[req.Policy]
	if p == nil {
		targets := append([]target{*t}, readings...)
		if t.method == http.MethodHead {
			for _, reading := range append(readings, *t) {
				targets = append(targets, *reading.asGET())
			}
		}
		for i := range targets {
			if p = s.strictestForAnyPath(req, &targets[i]); p == nil || !p.Shadow {
				break
			}
		}
	}
	if p == nil {
		return Route{Kind: Ambiguous}
	}
	secret, _ := p.secret(req)
	return Route{Kind: Ambiguous, Policy: p, Shadow: p.Shadow, Secret: secret}
}

// strictestForAnyPath is an enforced policy that t would get with some path, if
// there is one, and else the shadow policy that takes the remaining paths.
func (s *Set) strictestForAnyPath(req *check.Request, t *target) *Policy {
	for _, p := range s.Matched {
		if p.Match.matchesIgnoringPath(req, t) && (!p.Shadow || len(p.Match.Paths) == 0) {
			return p
		}
	}
	return s.Default
}

// checkReadings marks r if any of the readings would meet a limit on other terms.
func (r *Route) checkReadings(req *check.Request, readings []target) {
	for _, reading := range readings {
		other := *r
		other.target = reading
		for _, l := range r.Policy.Limits {
			switch {
			case l.chargesAlike(req, r, &other):
			case l.Shadow:
				r.ShadowAmbiguous = true
			default:
				r.Kind = Ambiguous
				return
			}
		}
	}
}

// ClientNetwork is the client's address as limits count it: see [network].
func (r *Route) ClientNetwork(req *check.Request) [16]byte {
	return network(r.proxies.clientAddress(req))
}

// param is the value of a param: subject of l, or "" if the path has none.
func (r *Route) param(l *Limit, name string) string {
	if value := l.Match.param(r.target.path, name); value != "" {
		return value
	}
	return r.chosenBy.param(r.target.path, name)
}

func isPreflight(req *check.Request) bool {
	if req.Method != http.MethodOptions {
		return false
	}
	origin, _ := req.Header("origin")
	method, _ := req.Header("access-control-request-method")
	return origin != "" && method != ""
}
