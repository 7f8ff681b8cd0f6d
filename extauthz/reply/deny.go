package reply

import (
	"math"
	"net/http"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/policy/template"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

var (
	asJSON            = wire.NewHeader("content-type", "application/json")
	resourceExhausted = wire.NewHeader("grpc-status", "8")
	grpcRetrySoon     = wire.NewHeader("grpc-retry-pushback-ms", "1000")
	// An Envoy in front that retries 429s leaves alone those that have this header.
	rateLimited = wire.NewHeader("x-envoy-ratelimited", "true")
	retrySoon   = wire.NewHeader("retry-after", "1")

	failedBody      = []byte(`{"error":"Internal server error"}`)
	unavailableBody = []byte(`{"error":"Service unavailable"}`)
	invalidBody     = []byte(`{"error":"Bad request"}`)
)

// reject is the 429, which describes the charge at this index.
func (c *Case) reject(resp *wire.Response, req *wire.Request, refuser int) {
	resp.Deny(http.StatusTooManyRequests)
	c.describe(resp, req, refuser)
	wait := seconds(c.Bill.Charges[refuser].Result.Wait)
	resp.ClientInt("retry-after", wait)
	resp.ClientHeader(rateLimited)
	if isGRPC(req) {
		// Envoy would send UNAVAILABLE, which clients retry at once.
		resp.ClientHeader(resourceExhausted)
		// gRPC's Retry-After. grpc-java and others read it as a 32-bit number.
		resp.ClientInt("grpc-retry-pushback-ms", min(1000*wait, math.MaxInt32))
	}
	c.setValues(req, refuser)
	sendBody(resp, req, c.fill(&c.Route.Policy.Style.Rejected))
}

// deny is every refusal but the 429.
func (c *Case) deny(resp *wire.Response, req *wire.Request, verdict Verdict) {
	switch verdict {
	case Unauthorized, Forbidden:
		style := &c.Route.Policy.Style
		status, body, challenge := http.StatusUnauthorized, &style.Unauthorized, style.InvalidToken
		if verdict == Forbidden {
			status, body, challenge = http.StatusForbidden, &style.Forbidden, style.InsufficientScope
		}
		if !c.Route.Bearer {
			challenge = style.Challenge
		}
		resp.Deny(status)
		if c.Bill.BarredBy() == nil { // another key might do
			resp.Client("www-authenticate", challenge)
		}
		c.values = template.Values{RequestID: requestID(req), Policy: c.Route.Policy.Name}
		sendBody(resp, req, c.fill(body))
	case Invalid:
		resp.Deny(http.StatusBadRequest)
		sendBody(resp, req, invalidBody)
	case Unavailable:
		resp.Deny(http.StatusServiceUnavailable)
		resp.ClientHeader(retrySoon)
		if isGRPC(req) {
			resp.ClientHeader(grpcRetrySoon)
		}
		sendBody(resp, req, unavailableBody)
	default:
		resp.Deny(http.StatusInternalServerError)
		sendBody(resp, req, failedBody)
	}
}

func (c *Case) fill(body *template.JSON) []byte {
	c.scratch = body.Append(c.scratch[:0], &c.values)
	return c.scratch
}

func sendBody(resp *wire.Response, req *wire.Request, body []byte) {
	// For a gRPC caller Envoy moves the body to grpc-message, and the type must
	// stay application/grpc.
	if !isGRPC(req) {
		resp.ClientHeader(asJSON)
	}
	resp.Body(body)
}

// isGRPC is the test by which Envoy decides to answer in gRPC's own form.
func isGRPC(req *wire.Request) bool {
	contentType, _ := req.Header("content-type")
	rest, ok := strings.CutPrefix(contentType, "application/grpc")
	return ok && (rest == "" || rest[0] == '+')
}

// requestID is capped, as a client may have chosen it.
func requestID(req *wire.Request) string {
	const longest = 128
	id, _ := req.Header("x-request-id")
	return id[:min(len(id), longest)]
}
