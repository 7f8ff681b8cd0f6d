package wire

import (
	"net/http"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"
)

// A Response builds a CheckResponse. Start with [Response.Allow] or
// [Response.Deny], then add to it in any order.
//
// Values and bodies may hold any bytes: they are copied, and made safe here.
// Names must be valid header names. A Response that was never started is a 500,
// since Envoy allows a request when it is told nothing.
type Response struct {
	allowed  bool
	status   int    // of a denial
	http     []byte // the fields of OkHttpResponse or DeniedHttpResponse
	metadata []byte // the fields of a Struct
}

// Field numbers of OkHttpResponse and DeniedHttpResponse.
const (
	okUpstreamHeaders = 2
	okRemovedHeaders  = 5
	okClientHeaders   = 6
	deniedStatus      = 1
	deniedHeaders     = 2
	deniedBody        = 3
)

// Reset empties r, keeping its room.
func (r *Response) Reset() { *r = Response{http: r.http[:0], metadata: r.metadata[:0]} }

// Allow starts r afresh, as a request that goes on to the upstream.
func (r *Response) Allow() {
	r.Reset()
	r.allowed = true
}

// Deny starts r afresh, as a request that Envoy answers with this HTTP status.
func (r *Response) Deny(status int) {
	r.Reset()
	r.status = status
}

// Allowed reports whether the request goes on to the upstream.
func (r *Response) Allowed() bool { return r.allowed }

// Status is the HTTP status of a denial, and 200 if the request is allowed.
func (r *Response) Status() int {
	switch {
	case r.allowed:
		return http.StatusOK
	case r.status == 0:
		return http.StatusInternalServerError
	}
	return r.status
}

func (r *Response) clientHeaders() protowire.Number {
	if r.allowed {
		return okClientHeaders
	}
	return deniedHeaders
}

// Client sets a header for the client, replacing the upstream's of that name.
func (r *Response) Client(name, value string) {
	r.http = appendHeader(r.http, r.clientHeaders(), name, value)
}

// ClientBytes is [Response.Client] for a value built in a buffer.
func (r *Response) ClientBytes(name string, value []byte) { r.Client(name, text(value)) }

// ClientInt is [Response.Client] for a number.
func (r *Response) ClientInt(name string, value int64) {
	var digits [20]byte
	r.ClientBytes(name, strconv.AppendInt(digits[:0], value, 10))
}

// ClientHeader is [Response.Client] for a header encoded ahead of time.
func (r *Response) ClientHeader(h Header) { r.http = h.appendTo(r.http, r.clientHeaders()) }

// Upstream sets a header on an allowed request, replacing the client's own.
func (r *Response) Upstream(name, value string) {
	if r.allowed {
		r.http = appendHeader(r.http, okUpstreamHeaders, name, value)
	}
}

// UpstreamHeader is [Response.Upstream] for a header encoded ahead of time.
func (r *Response) UpstreamHeader(h Header) {
	if r.allowed {
		r.http = h.appendTo(r.http, okUpstreamHeaders)
	}
}

// Remove takes a header off an allowed request, even one set by [Response.Upstream].
func (r *Response) Remove(name string) {
	if r.allowed {
		r.http = appendField(r.http, okRemovedHeaders, name)
	}
}

// Body sets the body of a denial.
func (r *Response) Body(body []byte) {
	if !r.allowed {
		r.http = appendField(r.http, deniedBody, validText(text(body)))
	}
}

// Metadata sets a field of dynamic_metadata, which Envoy's access log can show.
func (r *Response) Metadata(name, value string) {
	value = safeValue(value)
	const stringValue = 3 // of google.protobuf.Value
	b := openField(r.metadata, 1, sizeOfField(len(name))+sizeOfField(sizeOfField(len(value))))
	b = openField(appendField(b, 1, name), 2, sizeOfField(len(value)))
	r.metadata = appendField(b, stringValue, value)
}

// AppendTo appends the encoded CheckResponse to b.
func (r *Response) AppendTo(b []byte) []byte {
	const status, deniedResponse, okResponse, dynamicMetadata = 1, 2, 3, 4
	if r.allowed {
		b = appendField(openField(b, status, 0), okResponse, r.http)
	} else {
		var room [16]byte
		httpStatus := appendCode(room[:0], deniedStatus, r.Status())
		b = appendCode(b, status, int(codeOf(r.Status())))
		b = openField(b, deniedResponse, len(httpStatus)+len(r.http))
		b = append(append(b, httpStatus...), r.http...)
	}
	if len(r.metadata) > 0 {
		b = appendField(b, dynamicMetadata, r.metadata)
	}
	return b
}

// codeOf is the gRPC code of a denial. Envoy asks only that it is not OK.
func codeOf(status int) codes.Code {
	switch status {
	case http.StatusBadRequest:
		return codes.InvalidArgument
	case http.StatusUnauthorized:
		return codes.Unauthenticated
	case http.StatusTooManyRequests:
		return codes.ResourceExhausted
	case http.StatusInternalServerError:
		return codes.Internal
	case http.StatusServiceUnavailable:
		return codes.Unavailable
	}
	return codes.PermissionDenied
}
