package policy

import (
	"slices"

	"github.com/cupo-ratelimit/cupo/extauthz/policy/glob"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/paths"
)

// overlaps reports whether some request, with no header repeated, fits both.
func (m *match) overlaps(other *match) bool {
	for _, mine := range m.headers {
		for _, theirs := range other.headers {
			if mine.name == theirs.name && !overlap(mine.values, theirs.values, glob.Glob.Overlaps) {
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
			return mine.name == theirs.name && cover(mine.values, theirs.values, glob.Glob.Covers)
		}) {
			return false
		}
	}
	return cover(m.methods, other.methods, equal) && cover(m.hosts, other.hosts, host.covers) &&
		cover(m.paths, other.paths, paths.Pattern.Covers)
}

// withImpliedHEAD is m with HEAD among its methods if GET is.
func (m *match) withImpliedHEAD() *match {
	wider := *m
	if slices.Contains(m.methods, "GET") {
		wider.methods = append(slices.Clip(m.methods), "HEAD")
	}
	return &wider
}

func (m *match) hasHeaderWildcard() bool {
	return slices.ContainsFunc(m.headers, func(h headerMatch) bool { return slices.ContainsFunc(h.values, glob.Glob.HasWildcard) })
}

func equal(a, b string) bool { return a == b }

func overlap[T any](some, others []T, overlaps func(a, b T) bool) bool {
	return anyOrNone(some, func(a T) bool { return anyOrNone(others, func(b T) bool { return overlaps(a, b) }) })
}

func cover[T any](wide, narrow []T, covers func(a, b T) bool) bool {
	uncovered := func(b T) bool { return !slices.ContainsFunc(wide, func(a T) bool { return covers(a, b) }) }
	return len(wide) == 0 || len(narrow) > 0 && !slices.ContainsFunc(narrow, uncovered)
}
