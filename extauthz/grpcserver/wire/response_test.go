package wire_test

import (
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	types "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/grpcserver/wire"
)

func decode(t *testing.T, r *check.Reply) *auth.CheckResponse {
	t.Helper()
	data, err := wire.Codec{}.Marshal(r)
	testkit.Must(t, err)
	defer data.Free()
	var response auth.CheckResponse
	testkit.Must(t, proto.Unmarshal(data.Materialize(), &response))
	return &response
}

func TestAReplyNeverFilledInIsA500(t *testing.T) {
	got := decode(t, new(check.Reply))
	if got.GetStatus().GetCode() == 0 || got.GetDeniedResponse().GetStatus().GetCode() != 500 {
		t.Errorf("got %v", got)
	}
}

func TestBuildingAndEncodingAllocateNothingButTheBuffersWrapper(t *testing.T) {
	var r check.Reply
	n := testing.AllocsPerRun(100, func() {
		r.Reset()
		r.Status, r.Body = 429, append(r.Body, `{"error":"año"}`...)
		r.Client.AddInt("retry-after", 1234)
		r.Metadata.Add("key", "acme")
		data, _ := wire.Codec{}.Marshal(&r)
		data.Free()
	})
	if n > 1 {
		t.Errorf("%v allocations", n)
	}
}

func TestOtherMessagesGoToTheStockCodec(t *testing.T) {
	data, err := wire.Codec{}.Marshal(&health.HealthCheckRequest{Service: "cupo"})
	testkit.Must(t, err)
	var got health.HealthCheckRequest
	if err := (wire.Codec{}).Unmarshal(data, &got); err != nil || got.GetService() != "cupo" {
		t.Errorf("got %v, %v", &got, err)
	}
}

func FuzzResponseAgreesWithTheGeneratedTypes(f *testing.F) {
	f.Add(true, "acme", int64(59), []byte(nil))
	f.Add(false, "a\r\nb\xff", int64(-1), []byte("{\"a\":\"\xc3\"}"))
	f.Add(false, strings.Repeat("ñ", 70), int64(1e12), []byte(strings.Repeat("x", 130)))
	f.Fuzz(func(t *testing.T, allow bool, value string, number int64, body []byte) {
		r := check.Reply{Remove: []string{"left-over"}}
		r.Metadata.Add("left", "over")
		if r.Reset(); allow {
			r.Status = 200
		} else {
			r.Status = 429
		}
		r.Client.Add("a", value)
		r.Upstream.Add("b", value)
		r.Body = body
		r.Client.AddInt("c", number)
		r.Metadata.Add("d", value)
		r.Remove = append(r.Remove, "e")
		r.Client.AddBytes("f", []byte(value))
		r.Upstream.Add("g", value)
		got := decode(t, &r)

		safe := got.GetDynamicMetadata().GetFields()["d"].GetStringValue()
		isControl := func(r rune) bool { return r < ' ' || r == 0x7f }
		wasSafe := utf8.ValidString(value) && len(value) <= 16384 && !strings.ContainsFunc(value, isControl)
		if strings.ContainsFunc(safe, isControl) || wasSafe && safe != value {
			t.Fatalf("%q became %q", value, safe)
		}
		header := func(name, value string) *core.HeaderValueOption {
			return &core.HeaderValueOption{
				Header:       &core.HeaderValue{Key: name, Value: value},
				AppendAction: core.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
			}
		}
		client := []*core.HeaderValueOption{header("a", safe), header("c", strconv.FormatInt(number, 10)), header("f", safe)}
		want := &auth.CheckResponse{
			Status:          &status.Status{},
			DynamicMetadata: &structpb.Struct{Fields: map[string]*structpb.Value{"d": structpb.NewStringValue(safe)}},
			HttpResponse: &auth.CheckResponse_OkResponse{OkResponse: &auth.OkHttpResponse{
				ResponseHeadersToAdd: client,
				Headers:              []*core.HeaderValueOption{header("b", safe), header("g", safe)},
				HeadersToRemove:      []string{"e"},
			}},
		}
		if !allow {
			want.Status.Code = int32(codes.ResourceExhausted)
			want.HttpResponse = &auth.CheckResponse_DeniedResponse{DeniedResponse: &auth.DeniedHttpResponse{
				Status: &types.HttpStatus{Code: 429}, Headers: client, Body: strings.ToValidUTF8(string(body), "?"),
			}}
		}
		if !proto.Equal(got, want) {
			t.Fatalf("got  %v\nwant %v", got, want)
		}
		testkit.Must(t, got.ValidateAll())
	})
}
