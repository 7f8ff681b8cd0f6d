package reply

import (
	"github.com/cupo-ratelimit/cupo/extauthz/observe"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// allow lets the request through, and tells the upstream whose it is.
func (c *Case) allow(resp *wire.Response, req *wire.Request, d *observe.Decision, withVerdict bool) {
	var key, account, plan, verdict string
	// Under a shadow policy a blocked key gets this far, but is vouched for no more.
	if c.Key != nil && d.Outcome != observe.Unauthorized {
		key, account, plan = c.Key.ID, c.Key.Account, c.Key.Plan
	}
	if withVerdict {
		verdict = d.Outcome.String()
	}
	resp.Allow()
	tell(resp, "x-cupo-key", key)
	tell(resp, "x-cupo-account", account)
	tell(resp, "x-cupo-plan", plan)
	tell(resp, "x-cupo-policy", d.Policy)
	tell(resp, "x-cupo-verdict", verdict)
	c.Route.StripKey(req, resp)
}

// tell sets a header or removes it, so that a client's own never gets through.
func tell(resp *wire.Response, name, value string) {
	if value == "" {
		resp.Remove(name)
	} else {
		resp.Upstream(name, value)
	}
}
