package admin

import (
	"net/http"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/metrics"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
)

// Status is the reply of /api/status: all that the page shows but the top keys.
type Status struct {
	Replica string    `json:"replica"`
	Version string    `json:"version"`
	Ready   bool      `json:"ready"`
	Started time.Time `json:"started"`
	Now     time.Time `json:"now"`
	// Traffic has an entry for each StepSeconds, oldest first.
	Traffic     []metrics.Traffic   `json:"traffic"`
	StepSeconds int64               `json:"step_seconds"`
	Policies    []Policy            `json:"policies"`
	Nodes       []Node              `json:"nodes"`
	Files       []metrics.FileState `json:"files"`
}

// A Policy is a summary of one that is in force.
type Policy struct {
	Name     string  `json:"name"`
	Default  bool    `json:"default"`
	NeedsKey bool    `json:"needs_key"`
	Shadow   bool    `json:"shadow"`
	Limits   []Limit `json:"limits"`
}

// A Limit is a summary of one limit of a [Policy].
type Limit struct {
	Name      string   `json:"name"`
	Per       []string `json:"per"`
	Limit     *int64   `json:"limit"` // nil: unlimited
	Burst     int64    `json:"burst,omitempty"`
	Window    string   `json:"window"`
	Algorithm string   `json:"algorithm"`
	Shadow    bool     `json:"shadow"`
}

// A Node is how one server of the counter store stands with this replica.
type Node struct {
	Name  string    `json:"name"`
	Up    bool      `json:"up"`
	Since time.Time `json:"since"`
	Error string    `json:"error,omitempty"` // why it is down
}

func (s *server) status(*http.Request) (Status, error) {
	status := Status{
		Replica: s.Replica, Version: s.Version, Ready: s.Ready(),
		Started: s.Metrics.Started(), Now: s.Limiter.Now(),
		Traffic: s.Metrics.History(), StepSeconds: reply.WholeSeconds(metrics.HistoryStep),
		Nodes: s.Nodes(), Files: s.Metrics.Files(),
	}
	policies, _ := s.Current()
	for _, p := range policies.Policies {
		status.Policies = append(status.Policies, summarize(p, p == policies.Default))
	}
	return status, nil
}

func summarize(p *policy.Policy, isDefault bool) Policy {
	summary := Policy{Name: p.Name, Default: isDefault, NeedsKey: p.NeedsKey, Shadow: p.Shadow, Limits: []Limit{}}
	for _, l := range p.Limits {
		limit := Limit{
			Name: l.Name, Per: l.PerNames(), Burst: l.Quota.Burst,
			Window: l.Window, Algorithm: l.Meter.Algorithm().String(), Shadow: l.Shadow,
		}
		if !l.Quota.Unlimited {
			limit.Limit = new(l.Quota.Limit)
		}
		summary.Limits = append(summary.Limits, limit)
	}
	return summary
}
