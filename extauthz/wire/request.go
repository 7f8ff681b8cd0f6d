package wire

import (
	"errors"
	"strings"
)

// The faults that [Request.Err] can hold.
var (
	ErrMalformed      = errors.New("the CheckRequest is not valid protobuf")
	ErrNotHTTP        = errors.New("the CheckRequest describes no HTTP request")
	ErrTooManyHeaders = errors.New("the CheckRequest has over 10,000 headers")
)

// A Request is the part of a CheckRequest that cupo reads.
//
// Its strings may hold any bytes. They share one copy of the message, API key
// included: they stay valid, but clone any that is to be kept for long.
type Request struct {
	Method string
	Host   string // as sent: it may keep its port, case and trailing dot
	Path   string // undecoded, with its query
	Source string // the peer's IP address, without a port; "" for a unix socket
	Policy string // the route's context_extensions["policy"]
	// Err is set if the message was malformed or empty. Nothing else is then set.
	Err error

	headers []header
}

type header struct {
	name, value string
	// repeats is true of header_map, where a name has an entry for each line.
	// In the headers map, a later entry replaces an earlier one.
	repeats bool
}

// Header is the value of the header with this lower-case name. Repeated headers
// are joined with commas, whether or not Envoy has encode_raw_headers set.
func (r *Request) Header(name string) (value string, ok bool) {
	for i := range r.headers {
		if h := &r.headers[i]; h.name == name {
			if ok && h.repeats {
				return join(value, name, r.headers[i:]), true
			}
			value, ok = h.value, true
		}
	}
	return value, ok
}

func join(first, name string, rest []header) string {
	values := []string{first}
	for _, h := range rest {
		if h.name == name {
			values = append(values, h.value)
		}
	}
	return strings.Join(values, ",")
}

// AddHeader adds one line of a header, whose name is in lower case.
func (r *Request) AddHeader(name, value string) {
	r.headers = append(r.headers, header{name, value, true})
}

// Reset empties r and lets go of its message, keeping the room for headers.
func (r *Request) Reset() {
	clear(r.headers)
	*r = Request{headers: r.headers[:0]}
}

// maxHeaders bounds the memory and time that one message can ask for. Envoy's
// own default is 100.
const maxHeaders = 10_000

// Decode replaces r with an encoded CheckRequest, which must not change afterwards.
func (r *Request) Decode(message []byte) {
	r.Reset()
	for number, attributes := range r.fields(message) {
		if number == 1 {
			r.decodeAttributes(attributes)
		}
	}
	if r.Err == nil && r.Method == "" && r.Path == "" && len(r.headers) == 0 {
		r.Err = ErrNotHTTP
	}
	if err := r.Err; err != nil {
		r.Reset()
		r.Err = err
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
			r.keep(header{name: name, value: value})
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
			r.keep(header{name, value, true})
		}
	}
}

func (r *Request) keep(h header) {
	if len(r.headers) == maxHeaders {
		r.Err = ErrTooManyHeaders
		return
	}
	r.headers = append(r.headers, h)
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
