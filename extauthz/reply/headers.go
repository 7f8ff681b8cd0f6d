package reply

import (
	"strconv"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/template"
)

// reportedCharge is the index of the charge that an allowed reply describes, or -1.
func (r *renderer) reportedCharge() int {
	tightest, charges := -1, r.decision.Charges.List
	for i := range charges {
		switch {
		case charges[i].Shadow:
		case !r.decision.Route.Policy.Style.Tightest:
			return i
		case tightest < 0 || tighter(&charges[i], &charges[tightest]):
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

// addLimitHeaders adds the rate-limit headers for the charge at index i.
func (r *renderer) addLimitHeaders(i int) {
	style, charge, headers := &r.decision.Route.Policy.Style, &r.decision.Charges.List[i], &r.out.Client
	if style.Dialects.RateLimit {
		headers.AddInt("ratelimit-limit", charge.Capacity())
		headers.AddInt("ratelimit-remaining", charge.Result.Remaining)
		headers.AddInt("ratelimit-reset", seconds(charge.Result.Wait))
	}
	if style.Dialects.Policy {
		r.buffer = appendNumber(appendNumber(r.buffer[:0], "", charge.Limit), ";w=", windowSeconds(charge))
		headers.AddBytes("ratelimit-policy", r.buffer)
	}
	if style.Dialects.IETF {
		headers.AddBytes("ratelimit-policy", r.listLimits(func(dst []byte, charge *counters.Charge) []byte {
			return appendNumber(appendNumber(dst, ";q=", charge.Limit), ";w=", windowSeconds(charge))
		}))
		headers.AddBytes("ratelimit", r.listLimits(func(dst []byte, charge *counters.Charge) []byte {
			return appendNumber(appendNumber(dst, ";r=", charge.Result.Remaining), ";t=", seconds(charge.Result.Wait))
		}))
	}
	if style.Dialects.XRateLimit {
		headers.AddInt("x-ratelimit-limit", charge.Capacity())
		headers.AddInt("x-ratelimit-remaining", charge.Result.Remaining)
		headers.AddInt("x-ratelimit-reset", (charge.Result.Until+999)/1000)
	}
	if len(style.ExtraHeaders) > 0 {
		r.setValues(i)
	}
	for _, header := range style.ExtraHeaders {
		r.buffer = header.Value.Append(r.buffer[:0], &r.values)
		headers.AddBytes(header.Name, r.buffer)
	}
}

// listLimits is an RFC 9651 list with an item for each enforced limit. A limit's
// name holds nothing that would need escaping.
func (r *renderer) listLimits(appendParameters func([]byte, *counters.Charge) []byte) []byte {
	list := r.buffer[:0]
	for i, l := range r.decision.Charges.Limits {
		if l.Shadow {
			continue
		}
		if len(list) > 0 {
			list = append(list, ", "...)
		}
		list = append(append(append(list, '"'), l.Name...), '"')
		list = appendParameters(list, &r.decision.Charges.List[i])
	}
	r.buffer = list
	return list
}

// setValues makes the placeholders describe the charge at index i.
func (r *renderer) setValues(i int) {
	l, charge := r.decision.Charges.Limits[i], &r.decision.Charges.List[i]
	r.values = template.Values{
		RequestID: requestID(r.req), Policy: l.Policy, Name: l.Name, Window: l.Window, Message: l.Message,
		Limit: charge.Limit, Burst: charge.Capacity(), Cost: charge.Cost,
		Used: charge.Result.Used, Remaining: charge.Result.Remaining, Reset: seconds(charge.Result.Wait),
	}
}

func appendNumber(dst []byte, label string, number int64) []byte {
	return strconv.AppendInt(append(dst, label...), number, 10)
}

func windowSeconds(charge *counters.Charge) int64 { return seconds(charge.Meter.Window().Length()) }

// seconds is never 0, which a client would take for "retry at once".
func seconds(wait time.Duration) int64 { return max(1, WholeSeconds(wait)) }

// WholeSeconds rounds up, so that a client that waits this long is never early.
func WholeSeconds(wait time.Duration) int64 { return int64((wait + time.Second - 1) / time.Second) }
