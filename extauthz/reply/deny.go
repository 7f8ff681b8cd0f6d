package reply

import (
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/template"
)

// grpcStatuses are the codes that a gRPC caller gets. Left to itself, Envoy would
// say OK for a module's refusal, and for ext_authz's 429 UNAVAILABLE, which clients
// retry at once. The rest are those that Envoy chooses for ext_authz.
var grpcStatuses = map[int]string{
	http.StatusBadRequest:          "13", // INTERNAL
	http.StatusUnauthorized:        "16", // UNAUTHENTICATED
	http.StatusForbidden:           "7",  // PERMISSION_DENIED
	http.StatusTooManyRequests:     "8",  // RESOURCE_EXHAUSTED
	http.StatusInternalServerError: "2",  // UNKNOWN
	http.StatusServiceUnavailable:  "14", // UNAVAILABLE
}

// deny has Envoy answer the client itself.
func (r *renderer) deny() {
	out, d, grpc := r.out, r.decision, isGRPC(r.req)
	switch out.Status = d.Outcome.Status(); out.Status {
	case http.StatusTooManyRequests:
		i := slices.Index(d.Charges.Limits, d.RefusedBy)
		r.addLimitHeaders(i)
		r.addRetryAfter(seconds(d.Charges.List[i].Result.Wait), grpc)
		// An Envoy in front that retries 429s leaves alone those that have this header.
		out.Client.Add("x-envoy-ratelimited", "true")
		r.setValues(i)
		out.Body = d.Route.Policy.Style.Rejected.Append(out.Body, &r.values)
	case http.StatusUnauthorized:
		r.challenge(&d.Route.Policy.Style.Unauthorized, d.Route.Policy.Style.InvalidToken)
	case http.StatusForbidden:
		r.challenge(&d.Route.Policy.Style.Forbidden, d.Route.Policy.Style.InsufficientScope)
	case http.StatusBadRequest:
		out.Body = append(out.Body, `{"error":"Bad request"}`...)
	case http.StatusServiceUnavailable:
		r.addRetryAfter(1, grpc)
		out.Body = append(out.Body, `{"error":"Service unavailable"}`...)
	default:
		out.Body = append(out.Body, `{"error":"Internal server error"}`...)
	}
	// For a gRPC caller Envoy moves the body to grpc-message, and the type must stay application/grpc.
	if grpc {
		out.Client.Add("grpc-status", grpcStatuses[out.Status])
	} else {
		out.Client.Add("content-type", "application/json")
	}
}

func (r *renderer) addRetryAfter(seconds int64, grpc bool) {
	r.out.Client.AddInt("retry-after", seconds)
	if grpc { // Some gRPC clients read this as a 32-bit number.
		r.out.Client.AddInt("grpc-retry-pushback-ms", min(1000*seconds, math.MaxInt32))
	}
}

// challenge writes a 401 or a 403. It asks for another key, unless a limit is what forbids the request.
func (r *renderer) challenge(body *template.JSON, forBearerToken string) {
	switch route := &r.decision.Route; {
	case r.decision.RefusedBy != nil:
	case route.Bearer:
		r.out.Client.Add("www-authenticate", forBearerToken)
	default:
		r.out.Client.Add("www-authenticate", route.Policy.Style.Challenge)
	}
	r.values = template.Values{RequestID: requestID(r.req), Policy: r.decision.Route.Policy.Name}
	r.out.Body = body.Append(r.out.Body, &r.values)
}

// isGRPC is the test by which Envoy decides to answer in gRPC's own form.
func isGRPC(req *check.Request) bool {
	contentType, _ := req.Header("content-type")
	rest, ok := strings.CutPrefix(contentType, "application/grpc")
	return ok && (rest == "" || rest[0] == '+')
}

// requestID is capped, as a client may have chosen it.
func requestID(req *check.Request) string {
	const longest = 128
	id, _ := req.Header("x-request-id")
	return id[:min(len(id), longest)]
}
