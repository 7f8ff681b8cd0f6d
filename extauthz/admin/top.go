package admin

import (
	"cmp"
	"net/http"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
)

// maxTop bounds the reads of memcached that one call makes.
const maxTop = 1000

func (s *server) top(r *http.Request) (Top, error) {
	n, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("n"), "20"))
	if err != nil || n < 1 || n > maxTop {
		return Top{}, errorf(http.StatusBadRequest, "the number of keys must be from 1 to %d", maxTop)
	}
	callers, span := s.Metrics.Top(n)
	top := Top{Replica: s.Replica, Seconds: reply.WholeSeconds(span), Keys: make([]TopKey, len(callers))}
	ids := make([]string, len(callers))
	for i, caller := range callers {
		ids[i] = caller.Key
		top.Keys[i] = TopKey{Caller: caller, Blocked: s.blocked(Target{Key: caller.Key})}
	}

	policies, directory := s.Current()
	known := directory.ByIDs(ids)
	var reads errgroup.Group
	reads.SetLimit(16)
	for i, id := range ids {
		if key := known[id]; key != nil {
			reads.Go(func() error {
				// A counter that can't be read must not hide the list, which is needed most in an outage.
				quotas, _ := s.read(r.Context(), policies.Usage(key, s.Limiter.Controls()), counters.CountLocally)
				top.Keys[i].Quota = fullest(quotas)
				return r.Context().Err()
			})
		}
	}
	err = reads.Wait()
	return top, err
}

// fullest is nil if no counter is in use.
func fullest(quotas []Quota) (found *Quota) {
	most := 0.0
	for i, q := range quotas {
		if share := float64(q.Used) / float64(max(q.Limit, 1)); share > most {
			found, most = &quotas[i], share
		}
	}
	return found
}
