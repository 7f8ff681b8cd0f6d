package wire_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/grpcserver/wire"
)

func encode(t testing.TB, http *auth.AttributeContext_HttpRequest) []byte {
	t.Helper()
	peer := func(ip string) *auth.AttributeContext_Peer {
		return &auth.AttributeContext_Peer{Address: &core.Address{Address: &core.Address_SocketAddress{
			SocketAddress: &core.SocketAddress{Address: ip, PortSpecifier: &core.SocketAddress_PortValue{PortValue: 40000}},
		}}}
	}
	message, err := proto.MarshalOptions{Deterministic: true}.Marshal(&auth.CheckRequest{Attributes: &auth.AttributeContext{
		Source:            peer("192.0.2.7"),
		Destination:       peer("192.0.2.1"),
		Request:           &auth.AttributeContext_Request{Time: &timestamppb.Timestamp{Seconds: 1e9}, Http: http},
		ContextExtensions: map[string]string{"policy": "tiered", "other": "x"},
	}})
	testkit.Must(t, err)
	return message
}

func bothEncodings(t testing.TB) map[string][]byte {
	long := strings.Repeat("t", 130) // its length takes two bytes
	return map[string][]byte{
		"headers": encode(t, &auth.AttributeContext_HttpRequest{
			Method: "POST", Host: "api.example.com", Path: "/v1?a=b", Size: -1,
			Headers: map[string]string{"x-api-key": "secret", "accept": "a,b,c", "empty": "", "token": long},
		}),
		"header_map": encode(t, &auth.AttributeContext_HttpRequest{
			Method: "POST", Host: "api.example.com", Path: "/v1?a=b", Size: -1,
			HeaderMap: &core.HeaderMap{Headers: []*core.HeaderValue{
				{Key: "accept", RawValue: []byte("a")},
				{Key: "x-api-key", RawValue: []byte("secret")},
				{Key: "accept", Value: "b"},
				{Key: "empty"},
				{Key: "token", RawValue: []byte(long)},
				{Key: "accept", RawValue: []byte("c")},
			}},
		}),
	}
}

func TestBothHeaderEncodingsReadAlike(t *testing.T) {
	for name, message := range bothEncodings(t) {
		var r wire.Request
		r.Decode(message)
		got := [...]string{r.Method, r.Host, r.Path, r.Source, r.Policy}
		if want := [...]string{"POST", "api.example.com", "/v1?a=b", "192.0.2.7", "tiered"}; got != want || r.Err != nil {
			t.Errorf("%s: got %q, %v; want %q", name, got, r.Err, want)
		}
		for header, want := range map[string]string{"x-api-key": "secret", "accept": "a,b,c", "empty": ""} {
			if got, ok := r.Header(header); got != want || !ok {
				t.Errorf("%s: %s is %q, %v; want %q", name, header, got, ok, want)
			}
		}
		if got, ok := r.Header("absent"); ok {
			t.Errorf("%s: an absent header is %q", name, got)
		}
	}
}

func TestABadMessageLeavesNothingOfItselfOrTheLast(t *testing.T) {
	good := bothEncodings(t)["headers"]
	crowd := &core.HeaderMap{}
	for range 10_001 {
		crowd.Headers = append(crowd.Headers, &core.HeaderValue{Key: "x-api-key"})
	}
	for name, c := range map[string]struct {
		message []byte
		want    error
	}{
		"empty":            {nil, wire.ErrNotHTTP},
		"from a TCP proxy": {encode(t, nil), wire.ErrNotHTTP},
		"cut short":        {good[:len(good)-1], wire.ErrMalformed},
		"trailing rubbish": {append(good[:len(good):len(good)], 0xff), wire.ErrMalformed},
		"field zero":       {[]byte{0x02, 0x00}, wire.ErrMalformed},
		"too many headers": {encode(t, &auth.AttributeContext_HttpRequest{HeaderMap: crowd}), wire.ErrTooManyHeaders},
	} {
		var r wire.Request
		r.Decode(good)
		r.Decode(c.message)
		if _, kept := r.Header("x-api-key"); !errors.Is(r.Err, c.want) || kept || r.Method+r.Policy+r.Source != "" {
			t.Errorf("%s: got %+v, want only %v", name, r, c.want)
		}
	}
}

func TestDecodingAllocatesNothing(t *testing.T) {
	for name, message := range bothEncodings(t) {
		var r wire.Request
		if n := testing.AllocsPerRun(100, func() { r.Decode(message); r.Header("x-api-key") }); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

// The lean decoder may accept what the stock one refuses, such as invalid UTF-8
// or an error in a field that it skips, but never the reverse.
func FuzzRequestAgreesWithTheGeneratedTypes(f *testing.F) {
	for _, message := range bothEncodings(f) {
		f.Add(message)
		f.Add(append(message[:len(message):len(message)], message...))
	}
	f.Add(encode(f, &auth.AttributeContext_HttpRequest{Method: "GET", Headers: map[string]string{"a": "b"}}))
	f.Fuzz(compareDecoders)
}

func TestDamagedRequestsReadAsTheGeneratedTypesReadThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	messages := bothEncodings(t)
	for range 20_000 {
		// Twice over, as protobuf merges the second into the first.
		message := bytes.Repeat(messages[[]string{"headers", "header_map"}[random.IntN(2)]], 1+random.IntN(2))
		for range 1 + random.IntN(3) {
			message[random.IntN(len(message))] ^= 1 << random.IntN(8)
		}
		compareDecoders(t, message)
	}
}

func compareDecoders(t *testing.T, message []byte) {
	var lean wire.Request
	lean.Decode(message)
	var stock auth.CheckRequest
	if proto.Unmarshal(message, &stock) != nil || errors.Is(lean.Err, wire.ErrTooManyHeaders) {
		return
	}
	attributes := stock.GetAttributes()
	http := attributes.GetRequest().GetHttp()
	lines := map[string][]string{}
	for _, h := range http.GetHeaderMap().GetHeaders() {
		value := h.GetValue()
		if len(h.GetRawValue()) > 0 {
			value = string(h.GetRawValue())
		}
		lines[h.GetKey()] = append(lines[h.GetKey()], value)
	}
	if http.GetMethod()+http.GetPath() == "" && len(lines)+len(http.GetHeaders()) == 0 {
		if !errors.Is(lean.Err, wire.ErrNotHTTP) {
			t.Fatalf("an empty request gave %v", lean.Err)
		}
		return
	}
	got := [...]string{lean.Method, lean.Host, lean.Path, lean.Source, lean.Policy}
	want := [...]string{
		http.GetMethod(), http.GetHost(), http.GetPath(),
		attributes.GetSource().GetAddress().GetSocketAddress().GetAddress(), attributes.GetContextExtensions()["policy"],
	}
	if got != want || lean.Err != nil {
		t.Fatalf("got %q, %v; want %q", got, lean.Err, want)
	}
	for name, value := range http.GetHeaders() {
		if _, both := lines[name]; both {
			delete(lines, name) // Envoy sends one encoding or the other
		} else if got, ok := lean.Header(name); !ok || !strings.HasSuffix(","+got, ","+value) {
			// Where a map has a key twice, as no encoder writes it, the generated types keep only the last.
			t.Fatalf("header %q is %q, %v; want %q", name, got, ok, value)
		}
	}
	for name, values := range lines {
		if got, ok := lean.Header(name); got != strings.Join(values, ",") || !ok {
			t.Fatalf("header %q is %q, %v; want %q", name, got, ok, values)
		}
	}
}
