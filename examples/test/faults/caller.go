package faults

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// Request is a GET with the secret that [stack.NewKey] gives to an id.
func Request(policy, id, path string) driver.Request {
	return driver.Request{Policy: policy, Path: path, Headers: []driver.Header{{Name: "x-api-key", Value: stack.SecretOf(id)}}}
}

// Guests is a driver.Load.Request for the policy "guests", with another x-client
// each time. They are numbered from first.
func Guests(first int) func(buf []byte, n int) []byte {
	const placeholder = "xxxxxxxxxxxx"
	check := driver.Request{Policy: "guests", Headers: []driver.Header{{Name: "x-client", Value: placeholder}}}.Check()
	before, after, _ := bytes.Cut(check, []byte(placeholder))
	return func(buf []byte, n int) []byte {
		return fmt.Appendf(buf, "%s%0*d%s", before, len(placeholder), first+n, after)
	}
}

// An Answer is what a client would see.
type Answer struct {
	Status    int
	Remaining int // NoHeader if it was not told
}

// NoHeader stands for a missing RateLimit-Remaining.
const NoHeader = -1

// NewAnswer reads the value of RateLimit-Remaining.
func NewAnswer(status int, remaining string) Answer {
	n, err := strconv.Atoi(remaining)
	if err != nil {
		n = NoHeader
	}
	return Answer{status, n}
}

// AnswerOf is the Answer that Envoy makes of a reply.
func AnswerOf(reply *authv3.CheckResponse) Answer {
	status := http.StatusOK
	if reply.GetStatus().GetCode() != 0 {
		status = int(reply.GetDeniedResponse().GetStatus().GetCode())
	}
	for _, h := range slices.Concat(reply.GetOkResponse().GetResponseHeadersToAdd(), reply.GetDeniedResponse().GetHeaders()) {
		if strings.EqualFold(h.GetHeader().GetKey(), "RateLimit-Remaining") {
			return NewAnswer(status, h.GetHeader().GetValue())
		}
	}
	return Answer{status, NoHeader}
}

// A Caller stands in for Envoy where it matters which replica is asked.
type Caller struct{ *grpc.ClientConn }

// Dial returns a Caller that waits for its replica, also across a restart.
func Dial(addr string) (Caller, error) {
	const retry = 20 * time.Millisecond
	conn, err := grpc.NewClient("passthrough:///"+addr,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: retry, Multiplier: 1, MaxDelay: retry}, MinConnectTimeout: time.Minute}))
	return Caller{conn}, err
}

// Ask sends an encoded CheckRequest.
func (c Caller) Ask(ctx context.Context, check []byte) (Answer, error) {
	var request emptypb.Empty
	request.ProtoReflect().SetUnknown(check) // unknown fields are sent as they are
	var reply authv3.CheckResponse
	if err := c.Invoke(ctx, authv3.Authorization_Check_FullMethodName, &request, &reply); err != nil {
		return Answer{Remaining: NoHeader}, err
	}
	return AnswerOf(&reply), nil
}
