package policy

import (
	"net/http"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/policy/glob"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// A target is one reading of what a request asks for, in the form that matches compare.
type target struct {
	method string // in upper case
	host   host
	path   paths.Path
}

// asGET is the target that a router serves a HEAD request with.
func (t target) asGET() *target {
	t.method = http.MethodGet
	return &t
}

// A match fits the requests that meet all of its conditions. A condition is met
// by any of its values, or if it has none.
type match struct {
	methods []string // in upper case
	hosts   []host
	paths   []paths.Pattern
	headers []headerMatch
	// wildcards are the values that have a wildcard beside other text, as written.
	wildcards []text
}

type headerMatch struct {
	name   string
	values []glob.Glob // none: the header need only be there
}

// fits takes the methods as they are written. Whether GET takes in HEAD is up
// to the caller, as that must never waive a key or lower a cost.
func (m *match) fits(req *wire.Request, t *target) bool {
	return m.fitsButForPath(req, t) && anyOrNone(m.paths, func(p paths.Pattern) bool { return p.Matches(t.path) })
}

func (m *match) fitsButForPath(req *wire.Request, t *target) bool {
	if len(m.methods) > 0 && !slices.Contains(m.methods, t.method) {
		return false
	}
	if !anyOrNone(m.hosts, func(h host) bool { return h.covers(t.host) }) {
		return false
	}
	for i := range m.headers {
		if value, ok := req.Header(m.headers[i].name); !ok || !m.headers[i].fits(value) {
			return false
		}
	}
	return true
}

func (m *match) namesHEAD() bool { return slices.Contains(m.methods, http.MethodHead) }

// fits takes a repeated header, which Envoy joins with commas, for any of its
// lines: otherwise sending a header twice would escape a limit.
func (h *headerMatch) fits(value string) bool {
	if len(h.values) == 0 || h.hasValue(value) {
		return true
	}
	for item := range strings.SplitSeq(value, ",") {
		if h.hasValue(strings.TrimSpace(item)) {
			return true
		}
		if h.name == "content-type" {
			// The type is the same in any letter case, and whatever its charset or boundary.
			mediaType, _, _ := strings.Cut(item, ";")
			if h.hasValue(strings.ToLower(strings.TrimSpace(mediaType))) {
				return true
			}
		}
	}
	return false
}

func (h *headerMatch) hasValue(text string) bool {
	return slices.ContainsFunc(h.values, func(g glob.Glob) bool { return g.Matches(text) })
}

// param is the text that {name} matches in the first path that has one.
func (m *match) param(path paths.Path, name string) string {
	for _, p := range m.paths {
		if value, _ := p.Param(path, name); value != "" {
			return value
		}
	}
	return ""
}

func anyOrNone[T any](values []T, test func(T) bool) bool {
	return len(values) == 0 || slices.ContainsFunc(values, test)
}
