package policy

import (
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/policy/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// A match fits the requests that meet all of its conditions. A condition is met
// by any of its values, or if it has none.
type match struct {
	methods []string // in upper case
	hosts   []host
	paths   []paths.Pattern
	headers []headerMatch
}

type headerMatch struct {
	name   string
	values []string // none: the header need only be there
}

func (m *match) fits(req *wire.Request, path paths.Path) bool {
	return m.fitsButForPath(req) && anyOrNone(m.paths, func(p paths.Pattern) bool { return p.Matches(path) })
}

func (m *match) fitsButForPath(req *wire.Request) bool {
	if len(m.methods) > 0 && !slices.Contains(m.methods, strings.ToUpper(req.Method)) {
		return false
	}
	if len(m.hosts) > 0 {
		name := hostOf(req.Host)
		if !slices.ContainsFunc(m.hosts, func(h host) bool { return h.covers(name) }) {
			return false
		}
	}
	for _, h := range m.headers {
		if value, ok := req.Header(h.name); !ok || !h.fits(value) {
			return false
		}
	}
	return true
}

// fits takes a repeated header, which Envoy joins with commas, for any of its
// lines: otherwise sending a header twice would escape a limit.
func (h headerMatch) fits(value string) bool {
	if len(h.values) == 0 || slices.Contains(h.values, value) {
		return true
	}
	for line := range strings.SplitSeq(value, ",") {
		if slices.Contains(h.values, strings.TrimSpace(line)) {
			return true
		}
	}
	return false
}

// param is the segment that {name} matches in the first path that has one.
func (m *match) param(path paths.Path, name string) string {
	for _, p := range m.paths {
		if value, _ := p.Param(path, name); value != "" {
			return value
		}
	}
	return ""
}

func (m *match) binds(name string) bool {
	return slices.ContainsFunc(m.paths, func(p paths.Pattern) bool { return p.Binds(name) })
}

// overlaps reports whether some request, with no header repeated, fits both.
func (m *match) overlaps(other *match) bool {
	for _, mine := range m.headers {
		for _, theirs := range other.headers {
			if mine.name == theirs.name && !overlap(mine.values, theirs.values, equal) {
				return false
			}
		}
	}
	return overlap(m.methods, other.methods, equal) &&
		overlap(m.hosts, other.hosts, func(a, b host) bool { return a.covers(b) || b.covers(a) }) &&
		overlap(m.paths, other.paths, paths.Pattern.Overlaps)
}

// covers reports whether m is sure to fit every request that other fits.
func (m *match) covers(other *match) bool {
	for _, mine := range m.headers {
		if !slices.ContainsFunc(other.headers, func(theirs headerMatch) bool {
			return mine.name == theirs.name && cover(mine.values, theirs.values, equal)
		}) {
			return false
		}
	}
	return cover(m.methods, other.methods, equal) && cover(m.hosts, other.hosts, host.covers) &&
		cover(m.paths, other.paths, paths.Pattern.Covers)
}

func equal(a, b string) bool { return a == b }

func anyOrNone[T any](values []T, test func(T) bool) bool {
	return len(values) == 0 || slices.ContainsFunc(values, test)
}

func overlap[T any](some, others []T, overlaps func(a, b T) bool) bool {
	return anyOrNone(some, func(a T) bool { return anyOrNone(others, func(b T) bool { return overlaps(a, b) }) })
}

func cover[T any](wide, narrow []T, covers func(a, b T) bool) bool {
	uncovered := func(b T) bool { return !slices.ContainsFunc(wide, func(a T) bool { return covers(a, b) }) }
	return len(wide) == 0 || len(narrow) > 0 && !slices.ContainsFunc(narrow, uncovered)
}

// A host is a name in lower case, without a port or a final dot. In a match it
// may start with "*.", for every name below the rest.
type host string

func hostOf(authority string) host {
	if colon := strings.LastIndexByte(authority, ':'); colon > strings.LastIndexByte(authority, ']') {
		authority = authority[:colon]
	}
	return host(strings.ToLower(strings.TrimRight(authority, ".")))
}

func (h host) covers(other host) bool {
	if domain, wild := strings.CutPrefix(string(h), "*"); wild {
		return strings.HasSuffix(string(other), domain)
	}
	return h == other
}
