// Package reply turns what was decided about a request into Envoy's
// instructions: the status, body and headers for the client, the identity for
// the upstream, and the fields for the access log.
package reply

import (
	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/observe"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/template"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// A Verdict is how far a request got.
type Verdict uint8

// The verdicts. The zero one refuses.
const (
	Failed       Verdict = iota // 500
	Unavailable                 // 503
	Invalid                     // 400
	Unauthorized                // 401
	Forbidden                   // 403: by the key's policies, or by Bill.BarredBy
	Uncounted                   // let through, with no rate-limit headers
	Counted                     // the Bill holds its results: let through, or 429
)

// A Case is what is known of one request. It is meant to be reused, and then
// writing a reply allocates nothing.
type Case struct {
	Route policy.Route
	// Key is set if the caller is known, even if it is blocked.
	Key  *keys.Key
	Bill policy.Bill

	values  template.Values
	scratch []byte
}

// Reset empties c, keeping its room.
func (c *Case) Reset() {
	c.Bill.Reset()
	*c = Case{Bill: c.Bill, scratch: c.scratch[:0]}
}

// Write makes resp the reply to req, and returns what to report of it. The
// caller adds the time it took, and the cause of an error.
func (c *Case) Write(resp *wire.Response, req *wire.Request, verdict Verdict) observe.Decision {
	d := observe.Decision{Outcome: outcomes[verdict], Shadow: c.Route.Shadow}
	if c.Route.Policy != nil {
		d.Policy = c.Route.Policy.Name
	}
	if c.Key != nil {
		d.Key, d.Account = c.Key.ID, c.Key.Account
	}
	refuser := -1
	switch verdict {
	case Counted:
		if refuser = c.longestWait(false); refuser >= 0 {
			d.Outcome, d.Limit = observe.Limited, c.Bill.Limits[refuser].Name
		}
	case Forbidden:
		if l := c.Bill.BarredBy(); l != nil {
			d.Limit = l.Name
		}
	}

	switch {
	case d.Outcome == observe.Allowed:
		c.allow(resp, req, &d, c.judgeShadowLimits(&d, verdict))
		if verdict == Counted && !c.Route.Shadow {
			c.describe(resp, req, c.reported())
		}
	case c.Route.Shadow:
		c.allow(resp, req, &d, true)
	case refuser >= 0:
		c.reject(resp, req, refuser)
	default:
		c.deny(resp, req, verdict)
	}
	if d.Outcome != observe.Allowed {
		record(resp, &d)
	}
	return d
}

var outcomes = [...]observe.Outcome{
	Failed: observe.Error, Unavailable: observe.Error, Invalid: observe.Invalid, Unauthorized: observe.Unauthorized,
	Forbidden: observe.Forbidden, Uncounted: observe.Allowed, Counted: observe.Allowed,
}

// judgeShadowLimits gives an allowed request the outcome that it would have had
// with its shadow limits enforced, and reports whether any of them applies.
func (c *Case) judgeShadowLimits(d *observe.Decision, verdict Verdict) bool {
	switch refuser := c.longestWait(true); {
	case c.Route.ShadowBadPath:
		d.Outcome = observe.Invalid
	case len(c.Bill.Barred) > 0:
		d.Outcome, d.Limit = observe.Forbidden, c.Bill.Barred[0].Name
	case refuser >= 0 && verdict == Counted:
		d.Outcome, d.Limit = observe.Limited, c.Bill.Limits[refuser].Name
	default:
		for _, l := range c.Bill.Limits {
			if l.Shadow {
				return true
			}
		}
		return c.Route.Shadow
	}
	d.Shadow = true
	return true
}

// longestWait is the index of the refusal that lasts longest, among the shadow
// charges or among the others, and -1 if there is none.
func (c *Case) longestWait(shadow bool) int {
	longest := -1
	for i := range c.Bill.Charges {
		charge := &c.Bill.Charges[i]
		if charge.Result.Refused && charge.Shadow == shadow && (longest < 0 || charge.Result.Wait > c.Bill.Charges[longest].Result.Wait) {
			longest = i
		}
	}
	return longest
}

// reported is the index of the charge that an allowed reply describes, or -1.
func (c *Case) reported() int {
	tightest := -1
	for i := range c.Bill.Charges {
		switch charge := &c.Bill.Charges[i]; {
		case charge.Shadow:
		case !c.Route.Policy.Style.Tightest:
			return i
		case tightest < 0 || tighter(charge, &c.Bill.Charges[tightest]):
			tightest = i
		}
	}
	return tightest
}

// tighter puts a limit that the request does not spend last: however little it
// has left, it will not refuse the next such request.
func tighter(a, b *counters.Charge) bool {
	if (a.Cost == 0) != (b.Cost == 0) {
		return b.Cost == 0
	}
	return a.Result.Remaining < b.Result.Remaining || a.Result.Remaining == b.Result.Remaining && a.Result.Wait > b.Result.Wait
}

// record gives the access log what it can't read from the request's headers.
func record(resp *wire.Response, d *observe.Decision) {
	for _, field := range [...][2]string{{"key", d.Key}, {"policy", d.Policy}, {"limit", d.Limit}, {"verdict", d.Outcome.String()}} {
		if field[1] != "" {
			resp.Metadata(field[0], field[1])
		}
	}
}
