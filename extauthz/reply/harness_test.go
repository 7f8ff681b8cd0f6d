package reply_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/configtest"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
)

// start is 37.5 seconds into a minute.
var start = time.Unix(1_800_000_037, 500_000_000)

// A fixture takes requests through the real decision, on a clock that moves
// only when told. The secret "secret" is the key "prod", of account "acme".
type fixture struct {
	testing.TB
	*extauthz.Service
	now time.Time

	// Both are reused, as a transport would.
	decision extauthz.Decision
	out      check.Reply
}

// newFixture serves the shipped policies if config is "".
func newFixture(t testing.TB, config string) *fixture {
	t.Helper()
	f := &fixture{TB: t, now: start}
	limiter := counters.New(counters.Options{Now: func() time.Time { return f.now }})
	t.Cleanup(limiter.Close)
	f.Service = extauthz.New(limiter, slog.New(slog.DiscardHandler))
	t.Cleanup(f.Close)
	set, err := keys.Parse(yamlfile.New("keys.yaml", []byte(
		"keys: [{id: prod, account: acme, sha256: "+keys.DigestOf("secret").String()+"}]\naccounts: {acme: {plan: pro}}")))
	testkit.Must(t, err)
	f.SetKeys(set)
	f.SetConfig(configtest.Parse(t, config))
	return f
}

const withKey = "x-api-key: secret"

type fields = map[string]string

// An answer is a Reply in a form that is easy to compare, with its decision's summary.
type answer struct {
	Status                     int
	Client, Upstream, Metadata fields
	Removed                    []string
	Body                       string
	Decision                   extauthz.Summary
}

func (f *fixture) send(line string, headers ...string) answer {
	req := configtest.Request(line, headers...)
	f.Decide(f.Context(), req, &f.decision)
	return f.render(req)
}

func (f *fixture) sendMany(n int, line string, headers ...string) (last answer) {
	for range n {
		last = f.send(line, headers...)
	}
	return last
}

// sendAs renders a request whose key is known as if it had met this outcome.
func (f *fixture) sendAs(outcome extauthz.Outcome, line string, headers ...string) answer {
	req := configtest.Request(line, headers...)
	f.decision.Reset(outcome)
	f.decision.Route, f.decision.Key = f.Config().Route(req), f.Keys().ByID("prod")
	f.decision.Shadow = f.decision.Route.Shadow
	return f.render(req)
}

func (f *fixture) render(req *check.Request) answer {
	reply.Render(&f.out, req, &f.decision)
	return answer{
		Status: f.out.Status, Body: string(f.out.Body), Removed: append([]string(nil), f.out.Remove...), Decision: f.decision.Summary(),
		Client: f.collect(&f.out.Client), Upstream: f.collect(&f.out.Upstream), Metadata: f.collect(&f.out.Metadata),
	}
}

func (f *fixture) collect(list *check.Fields) fields {
	found := fields{}
	for name, value := range list.All {
		if _, twice := found[name]; twice {
			f.Errorf("%s is set twice", name)
		}
		found[name] = string(value)
	}
	return found
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	configtest.Same(t, "the reply", got, want)
}
