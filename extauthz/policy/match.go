package policy

import (
	"net/http"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/glob"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/paths"
)

// A target is one reading of what a request asks for, in the form that matches compare.
type target struct {
	method string // in upper case
	host   Host
	path   paths.Path
}

// asGET is the target that a router serves a HEAD request with.
func (t target) asGET() *target {
	t.method = http.MethodGet
	return &t
}

// A Match fits the requests that meet all of its conditions. A condition is met
// by any of its values, or if it has none.
type Match struct {
	Methods []string // in upper case
	Hosts   []Host
	Paths   []paths.Pattern
	Headers []HeaderMatch
}

// A HeaderMatch is a condition on one header.
type HeaderMatch struct {
	Name   string
	Values []glob.Glob // none: the header need only be there
}

// matches takes the methods as they are written. Whether GET takes in HEAD is up
// to the caller, as that must never waive a key or lower a cost.
func (m *Match) matches(req *check.Request, t *target) bool {
	return m.matchesIgnoringPath(req, t) && anyOrNone(m.Paths, func(p paths.Pattern) bool { return p.Matches(t.path) })
}

func (m *Match) matchesIgnoringPath(req *check.Request, t *target) bool {
	if len(m.Methods) > 0 && !slices.Contains(m.Methods, t.method) {
		return false
	}
	if !anyOrNone(m.Hosts, func(h Host) bool { return h.Covers(t.host) }) {
		return false
	}
	for i := range m.Headers {
		if value, ok := req.Header(m.Headers[i].Name); !ok || !m.Headers[i].matches(value) {
			return false
		}
	}
	return true
}

// NamesHEAD reports whether HEAD is written among the methods, and not just implied by GET.
func (m *Match) NamesHEAD() bool { return slices.Contains(m.Methods, http.MethodHead) }

// matches takes a repeated header, which Envoy joins with commas, for any of its
// lines: otherwise sending a header twice would escape a limit.
func (h *HeaderMatch) matches(value string) bool {
	if len(h.Values) == 0 || h.hasValue(value) {
		return true
	}
	if h.Name == "cookie" { // its items are separated by semicolons
		value = strings.ReplaceAll(value, ";", ",")
	}
	for item := range strings.SplitSeq(value, ",") {
		if h.hasValue(strings.TrimSpace(item)) {
			return true
		}
		if h.Name == "content-type" || h.Name == "accept" {
			// A media type is the same in any letter case, and whatever its charset, boundary or weight.
			mediaType, _, _ := strings.Cut(item, ";")
			if h.hasValue(strings.ToLower(strings.TrimSpace(mediaType))) {
				return true
			}
		}
	}
	return false
}

func (h *HeaderMatch) hasValue(text string) bool {
	return slices.ContainsFunc(h.Values, func(g glob.Glob) bool { return g.Matches(text) })
}

// param is the text that {name} matches in the first path that has one.
func (m *Match) param(path paths.Path, name string) string {
	for _, p := range m.Paths {
		if value, _ := p.Param(path, name); value != "" {
			return value
		}
	}
	return ""
}

func anyOrNone[T any](values []T, test func(T) bool) bool {
	return len(values) == 0 || slices.ContainsFunc(values, test)
}
