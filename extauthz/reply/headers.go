package reply

import (
	"cmp"
	"strconv"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/policy/template"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// describe adds the rate-limit headers for the charge at index i, if it is not -1.
func (c *Case) describe(resp *wire.Response, req *wire.Request, i int) {
	if i < 0 {
		return
	}
	style, charge := &c.Route.Policy.Style, &c.Bill.Charges[i]
	if style.Dialects.RateLimit {
		resp.ClientInt("ratelimit-limit", size(charge))
		resp.ClientInt("ratelimit-remaining", charge.Result.Remaining)
		resp.ClientInt("ratelimit-reset", seconds(charge.Result.Wait))
	}
	if style.Dialects.Policy {
		c.scratch = appendNumber(appendNumber(c.scratch[:0], "", charge.Limit), ";w=", windowSeconds(charge))
		resp.ClientBytes("ratelimit-policy", c.scratch)
	}
	if style.Dialects.IETF {
		resp.ClientBytes("ratelimit-policy", c.list(func(dst []byte, charge *counters.Charge) []byte {
			return appendNumber(appendNumber(dst, ";q=", charge.Limit), ";w=", windowSeconds(charge))
		}))
		resp.ClientBytes("ratelimit", c.list(func(dst []byte, charge *counters.Charge) []byte {
			return appendNumber(appendNumber(dst, ";r=", charge.Result.Remaining), ";t=", seconds(charge.Result.Wait))
		}))
	}
	if style.Dialects.XRateLimit {
		resp.ClientInt("x-ratelimit-limit", size(charge))
		resp.ClientInt("x-ratelimit-remaining", charge.Result.Remaining)
		resp.ClientInt("x-ratelimit-reset", (charge.Result.Until+999)/1000)
	}
	if len(style.ExtraHeaders) > 0 {
		c.setValues(req, i)
	}
	for _, header := range style.ExtraHeaders {
		c.scratch = header.Value.Append(c.scratch[:0], &c.values)
		resp.ClientBytes(header.Name, c.scratch)
	}
}

// list is an RFC 9651 list with an item for each enforced limit. A limit's name
// holds nothing that would need escaping.
func (c *Case) list(appendParameters func([]byte, *counters.Charge) []byte) []byte {
	list := c.scratch[:0]
	for i, l := range c.Bill.Limits {
		if l.Shadow {
			continue
		}
		if len(list) > 0 {
			list = append(list, ", "...)
		}
		list = append(append(append(list, '"'), l.Name...), '"')
		list = appendParameters(list, &c.Bill.Charges[i])
	}
	c.scratch = list
	return list
}

func (c *Case) setValues(req *wire.Request, i int) {
	l, charge := c.Bill.Limits[i], &c.Bill.Charges[i]
	c.values = template.Values{
		RequestID: requestID(req), Policy: l.Policy, Name: l.Name, Window: l.Window, Message: l.Message,
		Limit: charge.Limit, Burst: size(charge), Cost: charge.Cost,
		Used: charge.Result.Used, Remaining: charge.Result.Remaining, Reset: seconds(charge.Result.Wait),
	}
}

func appendNumber(dst []byte, label string, number int64) []byte {
	return strconv.AppendInt(append(dst, label...), number, 10)
}

// size is the most that Remaining can be.
func size(charge *counters.Charge) int64 { return cmp.Or(charge.Burst, charge.Limit) }

func windowSeconds(charge *counters.Charge) int64 { return seconds(charge.Meter.Window().Length()) }

// seconds rounds up, so that a client that waits this long is never early.
func seconds(wait time.Duration) int64 { return max(1, int64((wait+time.Second-1)/time.Second)) }
