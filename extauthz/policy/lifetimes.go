package policy

import (
	"slices"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
)

// EndsCountersOf lists, as POLICY.LIMIT, the limits of an earlier version whose counts s does
// not take over: they were renamed or removed, or have another algorithm, window or per.
func (s *Set) EndsCountersOf(earlier *Set) (ids []string) {
	for _, p := range earlier.Policies {
		for _, was := range p.Limits {
			if now := s.ByName[p.Name]; now == nil || !slices.ContainsFunc(now.Limits, was.countsAlike) {
				ids = append(ids, was.ID)
			}
		}
	}
	return ids
}

func (l *Limit) countsAlike(other *Limit) bool {
	return l.Name == other.Name && slices.Equal(l.Per, other.Per) &&
		l.Meter.Algorithm() == other.Meter.Algorithm() && l.Meter.Window() == other.Meter.Window()
}

// CountsLast is longer than any charge that has been made so far can go on counting.
func (s *Set) CountsLast() time.Duration {
	const year = 366 * 24 * time.Hour
	longest := time.Hour
	for _, p := range s.Policies {
		for _, l := range p.Limits {
			// Twice the window allows for long months, and for clocks that differ.
			longest = max(longest, 2*l.Meter.Window().Length())
			if l.Meter.Algorithm() == counters.Bucket { // a key's own burst may take any time to come back
				longest = max(longest, year)
			}
		}
	}
	return longest
}
