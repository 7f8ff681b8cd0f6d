package wire

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

// appendResponse appends r as an encoded CheckResponse. A Reply that was never
// filled in is a 500, since Envoy allows a request when it is told nothing.
func appendResponse(b []byte, r *check.Reply) []byte {
	const (
		status, deniedResponse, okResponse, dynamicMetadata = 1, 2, 3, 4 // of CheckResponse
		okHeaders, okHeadersToRemove, okResponseHeaders     = 2, 5, 6    // of OkHttpResponse
		deniedStatus, deniedHeaders, deniedBody             = 1, 2, 3    // of DeniedHttpResponse
	)
	if r.Status == http.StatusOK {
		b = openField(b, status, 0)
		start := len(b)
		b = appendHeaders(appendHeaders(b, okHeaders, &r.Upstream), okResponseHeaders, &r.Client)
		for _, name := range r.Remove {
			b = appendField(b, okHeadersToRemove, name)
		}
		b = wrapField(b, start, okResponse)
	} else {
		httpStatus, body := cmp.Or(r.Status, http.StatusInternalServerError), r.Body
		if !utf8.Valid(body) { // a protobuf string must be
			body = bytes.ToValidUTF8(body, []byte("?"))
		}
		b = appendCode(b, status, int(codeOf(httpStatus)))
		start := len(b)
		b = appendHeaders(appendCode(b, deniedStatus, httpStatus), deniedHeaders, &r.Client)
		b = wrapField(appendField(b, deniedBody, body), start, deniedResponse)
	}
	if r.Metadata.Len() > 0 {
		b = wrapField(appendStruct(b, &r.Metadata), len(b), dynamicMetadata)
	}
	return b
}

// appendHeaders appends a HeaderValueOption for each header.
func appendHeaders(b []byte, number protowire.Number, headers *check.Fields) []byte {
	// append_action: OVERWRITE_IF_EXISTS_OR_ADD. Without it Envoy would send the
	// upstream's header of the same name too.
	const overwrite = "\x18\x02"
	for name, value := range headers.All {
		pair := sizeOfField(len(name)) + sizeOfField(len(value))
		b = openField(openField(b, number, sizeOfField(pair)+len(overwrite)), 1, pair)
		b = append(appendField(appendField(b, 1, name), 2, value), overwrite...)
	}
	return b
}

// appendStruct appends the fields of a google.protobuf.Struct whose values are strings.
func appendStruct(b []byte, fields *check.Fields) []byte {
	const stringValue = 3 // of google.protobuf.Value
	for name, value := range fields.All {
		b = openField(b, 1, sizeOfField(len(name))+sizeOfField(sizeOfField(len(value))))
		b = openField(appendField(b, 1, name), 2, sizeOfField(len(value)))
		b = appendField(b, stringValue, value)
	}
	return b
}

// appendCode appends a message whose field 1 is a code, as both
// google.rpc.Status and Envoy's HttpStatus are.
func appendCode(b []byte, number protowire.Number, code int) []byte {
	b = openField(b, number, 1+protowire.SizeVarint(uint64(code)))
	return protowire.AppendVarint(protowire.AppendTag(b, 1, protowire.VarintType), uint64(code))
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

// sizeOfField is the encoded size of a length-delimited field numbered below 16.
func sizeOfField(length int) int { return 1 + protowire.SizeBytes(length) }

// openField appends the tag and length of a field numbered below 16.
func openField(b []byte, number protowire.Number, length int) []byte {
	return protowire.AppendVarint(append(b, byte(number)<<3|byte(protowire.BytesType)), uint64(length))
}

func appendField[T string | []byte](b []byte, number protowire.Number, value T) []byte {
	return append(openField(b, number, len(value)), value...)
}

// wrapField makes b[start:] the content of a field, by putting a tag and a length before it.
func wrapField(b []byte, start int, number protowire.Number) []byte {
	var room [16]byte
	return slices.Insert(b, start, openField(room[:0], number, len(b)-start)...)
}
