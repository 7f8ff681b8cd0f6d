// Package check holds what goes into a decision and what comes out of it, in
// plain structs that any transport can fill and read.
package check

import "strings"

// A Request is what cupo knows of a client's HTTP request.
//
// Its strings may hold any bytes. They may all point into one buffer that holds
// the API key too, so clone any that is to outlive the decision.
type Request struct {
	Method  string
	Host    string // as sent: it may keep its port, case and trailing dot
	Path    string // undecoded, with its query
	Source  string // the IP address of Envoy's peer, without a port; "" for a unix socket
	Policy  string // the policy that Envoy's route names, or ""
	Headers []Header
}

// A Header is one line of a request's header. Its name is in lower case.
type Header struct{ Name, Value string }

// Header is the value of the header with this lower-case name. If it was sent
// on several lines, they are joined with commas.
func (r *Request) Header(name string) (value string, ok bool) {
	for i := range r.Headers {
		if h := &r.Headers[i]; h.Name == name {
			if ok {
				return r.joinLines(name), true
			}
			value, ok = h.Value, true
		}
	}
	return value, ok
}

func (r *Request) joinLines(name string) string {
	var lines []string
	for _, h := range r.Headers {
		if h.Name == name {
			lines = append(lines, h.Value)
		}
	}
	return strings.Join(lines, ",")
}

// Reset empties r for reuse, and lets go of the buffer that its strings point into.
func (r *Request) Reset() {
	clear(r.Headers)
	*r = Request{Headers: r.Headers[:0]}
}
