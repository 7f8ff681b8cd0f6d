package reply_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/observe"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// start is 37.5 seconds into a minute.
var start = time.Unix(1_800_000_037, 500_000_000)

// A desk takes requests through real policies and counters, on a clock that
// moves only when told. The secret "secret" is the key "prod", of account "acme".
type desk struct {
	testing.TB
	set     *policy.Set
	limiter *counters.Limiter
	now     time.Time
	reused  reply.Case
}

var prod = &keys.Key{ID: "prod", Account: "acme", Plan: "pro", KeySubject: keys.Subject("prod"), AccountSubject: keys.AccountSubject("acme")}

// newDesk serves the shipped policies if config is "".
func newDesk(t testing.TB, config string) *desk {
	t.Helper()
	set, err := policy.Shipped()
	if config != "" {
		set, err = policy.Parse("cupo.yaml", []byte(config))
	}
	if err != nil {
		t.Fatal(err)
	}
	d := &desk{TB: t, set: set, now: start}
	d.limiter = counters.New(counters.Options{Now: func() time.Time { return d.now }})
	t.Cleanup(func() { d.limiter.Close() })
	return d
}

// request takes "METHOD /path [policy]" and "name: value" lines.
func request(line string, headers ...string) *wire.Request {
	words := strings.Fields(line)
	req := &wire.Request{Method: words[0], Path: words[1], Source: "192.0.2.1", Policy: strings.Join(words[2:], "")}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.AddHeader(name, value)
	}
	return req
}

const withKey = "x-api-key: secret"

type fields = map[string]string

// An answer is a CheckResponse as Envoy's own types read it.
type answer struct {
	Status                     int
	Client, Upstream, Metadata fields
	Removed                    []string
	Body                       string
	Decision                   observe.Decision
}

func (d *desk) send(line string, headers ...string) answer {
	req, c := request(line, headers...), &d.reused
	c.Reset()
	return d.write(c, req, d.decide(c, req))
}

func (d *desk) sendMany(n int, line string, headers ...string) (last answer) {
	for range n {
		last = d.send(line, headers...)
	}
	return last
}

func (d *desk) decide(c *reply.Case, req *wire.Request) reply.Verdict {
	if c.Route = d.set.Route(req); c.Route.Kind != policy.Routed {
		return map[policy.Kind]reply.Verdict{policy.NoPolicy: reply.Failed, policy.BadPath: reply.Invalid, policy.Preflight: reply.Uncounted}[c.Route.Kind]
	}
	if c.Route.Policy.NeedsKey {
		if c.Route.Secret != "secret" {
			return reply.Unauthorized
		}
		c.Key = prod
	}
	if c.Route.Bill(&c.Bill, req, c.Key, d.limiter.Marks()); c.Bill.BarredBy() != nil {
		return reply.Forbidden
	}
	if _, err := d.limiter.Take(d.Context(), c.Bill.Charges, counters.CountLocally); err != nil {
		d.Fatal(err)
	}
	return reply.Counted
}

func (d *desk) write(c *reply.Case, req *wire.Request, verdict reply.Verdict) answer {
	var resp wire.Response
	a := answer{Decision: c.Write(&resp, req, verdict), Metadata: fields{}}
	var check authv3.CheckResponse
	if err := proto.Unmarshal(resp.AppendTo(nil), &check); err != nil {
		d.Fatal(err)
	}
	ok, denied := check.GetOkResponse(), check.GetDeniedResponse()
	a.Status, a.Body = cmp.Or(int(denied.GetStatus().GetCode()), 200), denied.GetBody()
	a.Client = d.fieldsOf(append(ok.GetResponseHeadersToAdd(), denied.GetHeaders()...))
	a.Upstream, a.Removed = d.fieldsOf(ok.GetHeaders()), ok.GetHeadersToRemove()
	for name, value := range check.GetDynamicMetadata().GetFields() {
		a.Metadata[name] = value.GetStringValue()
	}
	return a
}

func (d *desk) fieldsOf(headers []*corev3.HeaderValueOption) fields {
	found := fields{}
	for _, option := range headers {
		name := option.GetHeader().GetKey()
		if _, twice := found[name]; twice {
			d.Errorf("%s is set twice", name)
		}
		found[name] = option.GetHeader().GetValue()
	}
	return found
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
