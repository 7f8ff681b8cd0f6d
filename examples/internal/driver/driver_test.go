package driver_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/google/go-cmp/cmp"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

// checker is a stock grpc-go server, so that the driver is held to the protocol
// and not to cupo's reading of it.
type checker func(context.Context, *authv3.CheckRequest) (*authv3.CheckResponse, error)

func (c checker) Check(ctx context.Context, r *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	return c(ctx, r)
}

func serve(t *testing.T, check checker, options ...grpc.ServerOption) (addr string, server *grpc.Server) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	server = grpc.NewServer(options...)
	authv3.RegisterAuthorizationServer(server, check)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String(), server
}

func admit(context.Context, *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	return &authv3.CheckResponse{}, nil
}

// numbered requests are large enough to exhaust a server's flow-control window.
func numbered(buf []byte, n int) []byte {
	padding := []driver.Header{{Name: "padding", Value: strings.Repeat("x", 8000)}}
	return append(buf, driver.Request{Path: fmt.Sprint("/", n), Headers: padding}.Check()...)
}

func numberOf(r *authv3.CheckRequest) int {
	n, _ := strconv.Atoi(r.GetAttributes().GetRequest().GetHttp().GetPath()[1:])
	return n
}

func run(t *testing.T, load driver.Load) driver.Result {
	t.Helper()
	load.Request, load.Duration, load.Timeout = numbered, time.Minute, time.Minute
	result, err := driver.GRPC(t.Context(), driver.ExtAuthz, load)
	testkit.Must(t, err)
	return result
}

func TestEachRequestIsSentOnceAndItsVerdictCounted(t *testing.T) {
	for name, rate := range map[string]float64{"closed loop": 0, "open loop": 20_000} {
		t.Run(name, func(t *testing.T) {
			var seen sync.Map
			addr, _ := serve(t, func(ctx context.Context, r *authv3.CheckRequest) (*authv3.CheckResponse, error) {
				n := numberOf(r)
				if _, again := seen.LoadOrStore(n, true); again || n >= 900 {
					t.Errorf("request %d was not to be sent", n)
				}
				switch n % 3 {
				case 0:
					return admit(ctx, r)
				case 1:
					return nil, errors.New("out of order")
				}
				return &authv3.CheckResponse{
					Status: &statuspb.Status{Code: int32(codes.ResourceExhausted)},
					HttpResponse: &authv3.CheckResponse_DeniedResponse{DeniedResponse: &authv3.DeniedHttpResponse{
						Status: &typev3.HttpStatus{Code: typev3.StatusCode_TooManyRequests}, Body: fmt.Sprint("refused ", n),
					}},
				}, nil
			}, grpc.MaxConcurrentStreams(20))

			got := run(t, driver.Load{Addrs: []string{addr}, Rate: rate, Count: 900, Reply: func(n int, reply []byte) {
				if n%3 == 2 && !bytes.HasSuffix(reply, fmt.Append(nil, "refused ", n)) {
					t.Errorf("request %d was shown the reply %q", n, reply)
				}
			}})
			if diff := cmp.Diff(map[int]int{200: 300, 429: 300}, got.Statuses); diff != "" || got.Failed != 300 || got.Failure != "gRPC error: out of order" {
				t.Errorf("%d failed (%s), and the others: %s", got.Failed, got.Failure, diff)
			}
		})
	}
}

func TestAnOpenLoopChargesAStallToEveryRequestThatWaited(t *testing.T) {
	const stall = 300 * time.Millisecond
	addr, _ := serve(t, func(ctx context.Context, r *authv3.CheckRequest) (*authv3.CheckResponse, error) {
		if numberOf(r) == 0 {
			time.Sleep(stall)
		}
		return admit(ctx, r)
	})
	// All are due in the first 100 ms, and only one can be in flight.
	got := run(t, driver.Load{Addrs: []string{addr}, Conns: 1, Streams: 1, Rate: 1000, Count: 100})
	if shortest := got.Quantile(0); got.Sent() != 100 || shortest < stall-100*time.Millisecond {
		t.Errorf("of %d requests, one took only %v", got.Sent(), shortest)
	}
}

func TestAnOpenLoopSendsNoFasterThanItsRate(t *testing.T) {
	addr, _ := serve(t, admit)
	if got := run(t, driver.Load{Addrs: []string{addr}, Rate: 200, Count: 61}); got.Elapsed < 300*time.Millisecond {
		t.Errorf("61 requests at 200 a second took %v", got.Elapsed)
	}
}

func TestAServerThatGoesAwayFailsOnlyItsOwnShare(t *testing.T) {
	steady, _ := serve(t, admit)
	reached := make(chan bool, 100)
	doomed, server := serve(t, func(ctx context.Context, _ *authv3.CheckRequest) (*authv3.CheckResponse, error) {
		reached <- true
		<-ctx.Done()
		return nil, ctx.Err()
	})
	go func() {
		<-reached
		server.Stop()
	}()
	got := run(t, driver.Load{Addrs: []string{steady, doomed}, Rate: 1000, Count: 200})
	if got.ByAddr[0].Statuses[200] != 100 || got.ByAddr[1].Failed != 100 || got.Sent() != 200 {
		t.Errorf("got %+v", got.ByAddr)
	}
}

func TestHTTPCountsResponsesByStatus(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			http.Error(w, "one line\r\n\r\nHTTP/1.1 200 and another", http.StatusTooManyRequests)
		}
	}))
	defer server.Close()
	got, err := driver.HTTP(t.Context(), driver.Load{
		Addrs: []string{server.Listener.Addr().String()}, Streams: 2, Count: 90, Duration: time.Minute,
		Request: func(buf []byte, n int) []byte {
			return append(buf, driver.Request{Method: []string{"GET", "GET", "DELETE"}[n%3]}.HTTP()...)
		},
	})
	if diff := cmp.Diff(map[int]int{200: 60, 429: 30}, got.Statuses); diff != "" || err != nil || got.Failed != 0 {
		t.Error(diff, err, got.Failure)
	}
}
