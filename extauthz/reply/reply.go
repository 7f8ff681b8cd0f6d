// Package reply turns a Decision into Envoy's instructions: the status, body and
// headers for the client, the identity for the upstream, and the fields for the
// access log.
package reply

import (
	"net/http"
	"sync"

	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/template"
)

// A renderer writes one reply. Renderers are pooled for their buffer.
type renderer struct {
	out      *check.Reply
	req      *check.Request
	decision *extauthz.Decision
	values   template.Values
	buffer   []byte
}

var renderers = sync.Pool{New: func() any { return new(renderer) }}

// Render replaces out with the reply to req.
func Render(out *check.Reply, req *check.Request, d *extauthz.Decision) {
	r := renderers.Get().(*renderer)
	r.out, r.req, r.decision = out, req, d
	out.Reset()
	summary := d.Summary()
	if d.Passes() {
		r.allow(summary)
	} else {
		r.deny()
	}
	// The access log reads an allowed request's identity from its headers. For the rest it needs metadata.
	if d.Outcome != extauthz.Allowed {
		for _, field := range [...][2]string{{"key", summary.Key}, {"policy", summary.Policy}, {"limit", summary.Limit}, {"verdict", d.Outcome.Verdict()}} {
			if field[1] != "" {
				out.Metadata.Add(field[0], field[1])
			}
		}
	}
	*r = renderer{buffer: r.buffer}
	renderers.Put(r)
}

// allow lets the request through, and tells the upstream whose it is.
func (r *renderer) allow(summary extauthz.Summary) {
	d := r.decision
	var key, account, plan, verdict string
	// Under a shadow policy a blocked key gets this far, but the upstream is not told to trust it.
	if d.Key != nil && d.Outcome != extauthz.Unauthorized {
		key, account, plan = summary.Key, summary.Account, d.Key.Plan
	}
	if d.Shadow || d.Charges.HasShadow() {
		verdict = d.Outcome.Verdict()
	}
	r.out.Status = http.StatusOK
	r.setUpstream("x-cupo-key", key)
	r.setUpstream("x-cupo-account", account)
	r.setUpstream("x-cupo-plan", plan)
	r.setUpstream("x-cupo-policy", summary.Policy)
	r.setUpstream("x-cupo-verdict", verdict)
	r.out.Remove = d.Route.AppendKeyHeaders(r.out.Remove, r.req)
	if d.Counted && !d.Route.Shadow {
		if i := r.reportedCharge(); i >= 0 {
			r.addLimitHeaders(i)
		}
	}
}

// setUpstream sets a header or removes it, so that a client's own never gets through.
func (r *renderer) setUpstream(name, value string) {
	if value == "" {
		r.out.Remove = append(r.out.Remove, name)
	} else {
		r.out.Upstream.Add(name, value)
	}
}
