package driver

import (
	"net/http"
	"strconv"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/encoding/protowire"
)

// A Service is a gRPC method that Envoy asks for a verdict.
type Service struct {
	Method string
	// Status is the HTTP status that Envoy makes of a reply.
	Status func(reply []byte) int
	// envoyHeaders is whether Envoy adds its x-envoy-internal and
	// x-forwarded-for, as it does unless skip_envoy_headers is set.
	envoyHeaders bool
}

var (
	// ExtAuthz is what cupo serves, called as envoy.yaml has it called.
	ExtAuthz = Service{Method: authv3.Authorization_Check_FullMethodName, Status: checkStatus}
	// RateLimit is what envoyproxy/ratelimit serves.
	RateLimit = Service{Method: rlsv3.RateLimitService_ShouldRateLimit_FullMethodName, Status: rateLimitStatus, envoyHeaders: true}
)

func (s Service) headers(load Load) []hpack.HeaderField {
	timeout := strconv.FormatInt(load.Timeout.Milliseconds(), 10)
	fields := []hpack.HeaderField{
		{Name: ":method", Value: "POST"},
		{Name: ":path", Value: s.Method},
		{Name: ":authority", Value: "limiter"},
		{Name: ":scheme", Value: "http"},
		{Name: "te", Value: "trailers"},
		{Name: "grpc-timeout", Value: timeout + "m"},
		{Name: "content-type", Value: "application/grpc"},
		{Name: "x-envoy-expected-rq-timeout-ms", Value: timeout},
	}
	if s.envoyHeaders {
		fields = append(fields,
			hpack.HeaderField{Name: "x-envoy-internal", Value: "true"},
			hpack.HeaderField{Name: "x-forwarded-for", Value: "127.0.0.1"})
	}
	return fields
}

// checkStatus reads status.code and denied_response.status.code of a CheckResponse.
func checkStatus(reply []byte) int {
	if number(reply, 1, 1) == 0 {
		return http.StatusOK
	}
	if status := number(reply, 2, 1, 1); status != 0 {
		return status
	}
	return http.StatusForbidden
}

// rateLimitStatus reads overall_code of a RateLimitResponse.
func rateLimitStatus(reply []byte) int {
	switch rlsv3.RateLimitResponse_Code(number(reply, 1)) {
	case rlsv3.RateLimitResponse_OK:
		return http.StatusOK
	case rlsv3.RateLimitResponse_OVER_LIMIT:
		return http.StatusTooManyRequests
	default:
		return http.StatusInternalServerError
	}
}

// number follows field numbers through nested messages to an integer; 0 if unset.
func number(message []byte, path ...protowire.Number) int {
	for len(message) > 0 {
		field, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return 0
		}
		if field == path[0] {
			value := message[protowire.SizeTag(field):]
			if len(path) == 1 {
				n, _ := protowire.ConsumeVarint(value)
				return int(n)
			}
			nested, _ := protowire.ConsumeBytes(value)
			return number(nested, path[1:]...)
		}
		message = message[size:]
	}
	return 0
}
