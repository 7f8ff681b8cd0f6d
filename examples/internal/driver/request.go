package driver

import (
	"cmp"
	"fmt"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A Header is a header's lower-case name and its value.
type Header struct{ Name, Value string }

// A Request is what a client asks of an API.
type Request struct {
	Method  string // "" means GET
	Path    string // "" means /v1/orders
	Source  string // the client's address; "" means 127.0.0.1
	Policy  string // the policy that the route names, if it does
	Headers []Header
}

const host = "api.example.com"

func (r Request) withDefaults() Request {
	r.Method = cmp.Or(r.Method, "GET")
	r.Path = cmp.Or(r.Path, "/v1/orders")
	r.Source = cmp.Or(r.Source, "127.0.0.1")
	r.Headers = append([]Header{{"user-agent", "curl/8.5.0"}, {"accept", "*/*"}}, r.Headers...)
	return r
}

// HTTP is the request as the client sends it to Envoy.
func (r Request) HTTP() []byte {
	r = r.withDefaults()
	text := fmt.Appendf(nil, "%s %s HTTP/1.1\r\nhost: %s\r\n", r.Method, r.Path, host)
	for _, h := range r.Headers {
		text = fmt.Appendf(text, "%s: %s\r\n", h.Name, h.Value)
	}
	return append(text, "\r\n"...)
}

// Check is the CheckRequest that Envoy makes of it under the shipped envoy.yaml.
func (r Request) Check() []byte {
	r = r.withDefaults()
	headers := append([]Header{{":authority", host}, {":path", r.Path}, {":method", r.Method}, {":scheme", "http"}}, r.Headers...)
	headers = append(headers,
		Header{"x-forwarded-for", r.Source},
		Header{"x-forwarded-proto", "http"},
		Header{"x-envoy-external-address", r.Source},
		Header{"x-request-id", "5f0c2a9e-7b1d-4c83-9e46-d2a8b3f71c05"})
	raw := &corev3.HeaderMap{}
	for _, h := range headers {
		raw.Headers = append(raw.Headers, &corev3.HeaderValue{Key: h.Name, RawValue: []byte(h.Value)})
	}
	attributes := &authv3.AttributeContext{
		Source:      peer(r.Source, 51234),
		Destination: peer("127.0.0.1", 10000),
		Request: &authv3.AttributeContext_Request{
			Time: timestamppb.Now(),
			Http: &authv3.AttributeContext_HttpRequest{
				Id: "13816239481257760219", Method: r.Method, Path: r.Path, Host: host,
				Scheme: "http", Protocol: "HTTP/1.1", HeaderMap: raw,
			},
		},
		MetadataContext:      &corev3.Metadata{},
		RouteMetadataContext: &corev3.Metadata{},
	}
	if r.Policy != "" {
		attributes.ContextExtensions = map[string]string{"policy": r.Policy}
	}
	return Encode(&authv3.CheckRequest{Attributes: attributes})
}

// Encode encodes a message whose strings are all UTF-8.
func Encode(message proto.Message) []byte {
	encoded, err := proto.Marshal(message)
	if err != nil {
		panic(err)
	}
	return encoded
}

func peer(address string, port uint32) *authv3.AttributeContext_Peer {
	return &authv3.AttributeContext_Peer{Address: &corev3.Address{Address: &corev3.Address_SocketAddress{
		SocketAddress: &corev3.SocketAddress{Address: address, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: port}},
	}}}
}
