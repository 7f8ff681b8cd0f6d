package wire

import (
	"errors"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

// The errors that [Request.Err] can hold.
var (
	ErrMalformed      = errors.New("the CheckRequest is not valid protobuf")
	ErrNotHTTP        = errors.New("the CheckRequest describes no HTTP request")
	ErrTooManyHeaders = errors.New("the CheckRequest has over 10,000 headers")
)

// A Request is the part of a CheckRequest that cupo reads. Its strings point into the message.
type Request struct {
	check.Request
	// Err is set if the message was malformed or empty. Nothing else is then set.
	Err error
}

// maxHeaders bounds the memory and time that one message can ask for. Envoy's
// own default is 100.
const maxHeaders = 10_000

// Decode replaces r with an encoded CheckRequest, which must not change afterwards.
func (r *Request) Decode(message []byte) {
	r.Reset()
	r.Err = nil
	for number, attributes := range r.fields(message) {
		if number == 1 {
			r.decodeAttributes(attributes)
		}
	}
	if r.Err == nil && r.Method == "" && r.Path == "" && len(r.Headers) == 0 {
		r.Err = ErrNotHTTP
	}
	if r.Err != nil {
		r.Reset()
	}
}

func (r *Request) decodeAttributes(attributes []byte) {
	for number, value := range r.fields(attributes) {
		switch number {
		case 1: // source
			for number, address := range r.fields(value) {
				if number == 1 {
					r.decodeSource(address)
				}
			}
		case 4: // request
			for number, http := range r.fields(value) {
				if number == 2 {
					r.decodeHTTP(http)
				}
			}
		case 10: // context_extensions
			if name, extension, _ := r.decodePair(value); name == "policy" {
				r.Policy = extension
			}
		}
	}
}

func (r *Request) decodeSource(address []byte) {
	for number, value := range r.fields(address) {
		switch number {
		case 1: // socket_address
			for number, ip := range r.fields(value) {
				if number == 2 {
					r.Source = text(ip)
				}
			}
		case 2, 3: // pipe, envoy_internal_address
			r.Source = ""
		}
	}
}

func (r *Request) decodeHTTP(http []byte) {
	for number, value := range r.fields(http) {
		switch number {
		case 2:
			r.Method = text(value)
		case 3: // headers
			name, value, _ := r.decodePair(value)
			r.keep(name, value)
		case 4:
			r.Path = text(value)
		case 5:
			r.Host = text(value)
		case 13:
			r.decodeHeaderMap(value)
		}
	}
}

func (r *Request) decodeHeaderMap(headerMap []byte) {
	for number, entry := range r.fields(headerMap) {
		if number == 1 {
			name, value, raw := r.decodePair(entry)
			if raw != "" {
				value = raw
			}
			r.keep(name, value)
		}
	}
}

func (r *Request) keep(name, value string) {
	if len(r.Headers) == maxHeaders {
		r.Err = ErrTooManyHeaders
		return
	}
	r.Headers = append(r.Headers, check.Header{Name: name, Value: value})
}

// decodePair reads a map's entry, or a HeaderValue, which adds raw_value.
func (r *Request) decodePair(pair []byte) (name, value, raw string) {
	for number, field := range r.fields(pair) {
		switch number {
		case 1:
			name = text(field)
		case 2:
			value = text(field)
		case 3:
			raw = text(field)
		}
	}
	return name, value, raw
}
