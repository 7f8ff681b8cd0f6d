package main

import "time"

const window = time.Minute

// A counter is one limit of the tiered policy, for one key or account. The
// numbers are written here, not read from cupo, as they are what it is held to.
type counter struct {
	name, subject string
	limit         int
}

func countersOf(r *request) []counter {
	if r.key == nil {
		return nil
	}
	counters := []counter{{"key", r.key.ID, 300}, {"account", r.key.Account, 600}}
	if r.write {
		counters = append(counters, counter{"writes", r.key.ID, 60})
	}
	return counters
}

// allowed says which requests a perfect limiter would admit if it decided each
// at the moment it was sent. They must be in that order.
func allowed(requests []request) []bool {
	type state struct {
		closes time.Duration
		used   int
	}
	states := map[counter]state{}
	verdicts := make([]bool, len(requests))
	for i := range requests {
		r := &requests[i]
		counters := countersOf(r)
		verdicts[i] = r.key != nil
		for _, c := range counters {
			if s := states[c]; r.sent < s.closes && s.used >= c.limit {
				verdicts[i] = false
			}
		}
		if !verdicts[i] {
			continue
		}
		for _, c := range counters {
			s := states[c]
			if r.sent >= s.closes {
				s = state{closes: r.sent + window}
			}
			s.used++
			states[c] = s
		}
	}
	return verdicts
}
