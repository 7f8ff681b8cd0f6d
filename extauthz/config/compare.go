package config

import (
	"slices"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/glob"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/paths"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// overlaps reports whether some request, with no header repeated, fits both.
func overlaps(m, other *policy.Match) bool {
	for _, mine := range m.Headers {
		for _, theirs := range other.Headers {
			if mine.Name == theirs.Name && !anyOverlap(mine.Values, theirs.Values, glob.Glob.Overlaps) {
				return false
			}
		}
	}
	return anyOverlap(m.Methods, other.Methods, equal) &&
		anyOverlap(m.Hosts, other.Hosts, func(a, b policy.Host) bool { return a.Covers(b) || b.Covers(a) }) &&
		anyOverlap(m.Paths, other.Paths, paths.Pattern.Overlaps)
}

// covers reports whether m is sure to fit every request that other fits.
func covers(m, other *policy.Match) bool {
	for _, mine := range m.Headers {
		if !slices.ContainsFunc(other.Headers, func(theirs policy.HeaderMatch) bool {
			return mine.Name == theirs.Name && allCovered(mine.Values, theirs.Values, glob.Glob.Covers)
		}) {
			return false
		}
	}
	return allCovered(m.Methods, other.Methods, equal) && allCovered(m.Hosts, other.Hosts, policy.Host.Covers) &&
		allCovered(m.Paths, other.Paths, paths.Pattern.Covers)
}

// withImpliedHEAD is m with HEAD among its methods if GET is.
func withImpliedHEAD(m *policy.Match) *policy.Match {
	wider := *m
	if slices.Contains(m.Methods, "GET") {
		wider.Methods = append(slices.Clip(m.Methods), "HEAD")
	}
	return &wider
}

func hasHeaderWildcard(m *policy.Match) bool {
	return slices.ContainsFunc(m.Headers, func(h policy.HeaderMatch) bool { return slices.ContainsFunc(h.Values, glob.Glob.HasWildcard) })
}

func equal(a, b string) bool { return a == b }

func anyOverlap[T any](some, others []T, overlaps func(a, b T) bool) bool {
	return len(some) == 0 || len(others) == 0 ||
		slices.ContainsFunc(some, func(a T) bool { return slices.ContainsFunc(others, func(b T) bool { return overlaps(a, b) }) })
}

func allCovered[T any](wide, narrow []T, covers func(a, b T) bool) bool {
	uncovered := func(b T) bool { return !slices.ContainsFunc(wide, func(a T) bool { return covers(a, b) }) }
	return len(wide) == 0 || len(narrow) > 0 && !slices.ContainsFunc(narrow, uncovered)
}
