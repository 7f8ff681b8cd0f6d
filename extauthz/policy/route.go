package policy

import (
	"net/http"

	"github.com/cupo-ratelimit/cupo/extauthz/policy/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// A Route is what the configuration makes of a request, before its key is checked.
type Route struct {
	Kind Kind
	// Policy is set if Kind is [Routed], and may be if it is [BadPath]. For a
	// request with no key it is already the one that anonymous names.
	Policy *Policy
	// Shadow says that the client is to see no change, whatever the verdict.
	Shadow bool
	// ShadowBadPath says that the path would be a [BadPath] if the policy's
	// shadow limits were enforced.
	ShadowBadPath bool
	// Secret is the API key, if the policy needs one and the request has one.
	Secret string

	path        paths.Path
	bound       *match // the match that chose the policy, for its {params}
	trustedHops int
}

// A Kind says whether a request found its policy.
type Kind uint8

// The kinds of route.
const (
	NoPolicy  Kind = iota // an unknown name, or no match and no default: 500
	BadPath               // 400
	Preflight             // a CORS preflight, to be let through uncounted
	Routed
)

// Route finds the one policy that applies to req, and holds its path to the
// rule that no upstream's reading of it may change what it is charged.
func (s *Set) Route(req *wire.Request) Route {
	if req.Policy != "" && s.byName[req.Policy] == nil {
		return Route{Kind: NoPolicy}
	}
	if !paths.Valid(req.Path) {
		return s.badPath(req)
	}
	var path paths.Path
	var readings []paths.Path
	if s.readsPaths {
		path = paths.Parse(req.Path)
		var listed bool
		if readings, listed = path.Readings(); !listed {
			return s.badPath(req)
		}
	}
	p := s.choose(req, path)
	for _, reading := range readings {
		if s.choose(req, reading) != p {
			return s.badPath(req)
		}
	}
	switch {
	case s.allowPreflight && isPreflight(req):
		return Route{Kind: Preflight}
	case p == nil:
		return Route{Kind: NoPolicy}
	}

	r := Route{Kind: Routed, Policy: p, Shadow: p.Shadow, path: path, bound: &p.match, trustedHops: s.trustedHops}
	if r.Secret = p.secret(req); r.Secret == "" && p.Anonymous != nil {
		r.Policy, r.Shadow = p.Anonymous, p.Shadow || p.Anonymous.Shadow
	}
	r.compare(req, readings)
	return r
}

func (s *Set) choose(req *wire.Request, path paths.Path) *Policy {
	if req.Policy != "" {
		return s.byName[req.Policy]
	}
	for _, p := range s.matched {
		if p.match.fits(req, path) {
			return p
		}
	}
	return s.Default
}

// badPath is the route of a request whose path says nothing sure. It is only in
// shadow if every policy that another path could lead to is: or else
// /trial/../paid would reach the upstream without a key.
func (s *Set) badPath(req *wire.Request) Route {
	p := s.byName[req.Policy]
	if p == nil {
		p = s.Default
		for _, candidate := range s.matched {
			if !candidate.match.fitsButForPath(req) {
				continue
			}
			if !candidate.Shadow || len(candidate.match.paths) == 0 {
				p = candidate
				break
			}
		}
	}
	if p == nil {
		return Route{Kind: BadPath}
	}
	return Route{Kind: BadPath, Policy: p, Shadow: p.Shadow, Secret: p.secret(req)}
}

// compare marks r if any of the readings would meet a limit on other terms.
func (r *Route) compare(req *wire.Request, readings []paths.Path) {
	for _, reading := range readings {
		other := *r
		other.path = reading
		for _, l := range r.Policy.Limits {
			switch {
			case l.sameTerms(req, r, &other):
			case l.Shadow:
				r.ShadowBadPath = true
			default:
				r.Kind = BadPath
				return
			}
		}
	}
}

// ClientNetwork is the client's address as limits count it: see [network].
func (r *Route) ClientNetwork(req *wire.Request) [16]byte {
	return network(clientAddress(req, r.trustedHops))
}

// param is the value of a param: subject of l, or "" if the path has none.
func (r *Route) param(l *Limit, name string) string {
	if value := l.match.param(r.path, name); value != "" {
		return value
	}
	return r.bound.param(r.path, name)
}

func isPreflight(req *wire.Request) bool {
	if req.Method != http.MethodOptions {
		return false
	}
	origin, _ := req.Header("origin")
	method, _ := req.Header("access-control-request-method")
	return origin != "" && method != ""
}
