package grpcserver

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

type running struct {
	*Server
	addr string
	conn *grpc.ClientConn
}

// allowAfter is a Checker that calls itself with the path, and then allows.
type allowAfter func(ctx context.Context, path string)

func (work allowAfter) Check(ctx context.Context, req *check.Request, out *check.Reply) extauthz.Summary {
	work(ctx, req.Path)
	out.Reset()
	out.Status = http.StatusOK
	return extauthz.Summary{Outcome: extauthz.Allowed, Policy: "api", Key: "acme-prod"}
}

func (allowAfter) Refused(extauthz.Outcome) {}

func start(t *testing.T, o Options, work allowAfter) running {
	t.Helper()
	o.Log = slog.New(slog.DiscardHandler)
	s := New(work, o)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	go s.Serve(listener) //nolint:errcheck // the calls would fail
	t.Cleanup(s.grpc.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	testkit.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return running{s, listener.Addr().String(), conn}
}

func (r running) call(ctx context.Context, path string) (int, error) {
	response, err := auth.NewAuthorizationClient(r.conn).Check(ctx, &auth.CheckRequest{Attributes: &auth.AttributeContext{
		Request: &auth.AttributeContext_Request{Http: &auth.AttributeContext_HttpRequest{Method: "GET", Path: path}},
	}})
	if err == nil && response.GetStatus().GetCode() == 0 {
		return http.StatusOK, nil
	}
	return int(response.GetDeniedResponse().GetStatus().GetCode()), err
}

func (r running) expect(t *testing.T, path string, want int) {
	t.Helper()
	if got, err := r.call(t.Context(), path); got != want || err != nil {
		t.Errorf("%.20s: got %d, %v; want %d", path, got, err, want)
	}
}

func TestACallThatIsNoHTTPRequestIsA400AndIsNotDecided(t *testing.T) {
	s := start(t, Options{}, func(context.Context, string) { t.Error("it was decided") })
	response, err := auth.NewAuthorizationClient(s.conn).Check(t.Context(), new(auth.CheckRequest))
	if err != nil || response.GetStatus().GetCode() == 0 || response.GetDeniedResponse().GetStatus().GetCode() != 400 || s.inProgress.Load() != 0 {
		t.Errorf("got %v, %v", response, err)
	}
}

func TestAMessageMayExceedTheWindowButNotTheLimit(t *testing.T) {
	s := start(t, Options{}, func(context.Context, string) {})
	if _, err := s.call(t.Context(), strings.Repeat("x", maxMessage)); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("got %v", err)
	}
	s.expect(t, strings.Repeat("x", maxMessage-100), 200)
}

func TestARequestThatExpiresInTheQueueIsNotDecided(t *testing.T) {
	var decided atomic.Int64
	s := start(t, Options{}, func(context.Context, string) { decided.Add(1) })
	ctx, giveUp := context.WithCancel(t.Context())
	// The headers go now, and the message is still waiting for its turn.
	if _, err := s.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, auth.Authorization_Check_FullMethodName); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "it to be in the queue", func() bool { return s.inProgress.Load() == 1 })
	giveUp()
	testkit.Eventually(t, "it to leave", func() bool { return s.inProgress.Load() == 0 })
	if decided.Load() != 0 {
		t.Error("it was decided")
	}
}

// startShortOfCPU serves on one core, which each decision keeps busy for a millisecond.
func startShortOfCPU(t *testing.T) running {
	cores := runtime.GOMAXPROCS(1)
	t.Cleanup(func() { runtime.GOMAXPROCS(cores) })
	return start(t, Options{}, func(context.Context, string) {
		for began := time.Now(); time.Since(began) < time.Millisecond; {
			continue
		}
	})
}

func TestAnOverloadedServerShedsChecksButNotHealthProbes(t *testing.T) {
	s := startShortOfCPU(t)
	s.shedder.overloadUntil = time.Now().Add(time.Hour)
	var shed atomic.Int64
	var calls sync.WaitGroup
	for range 1500 {
		calls.Go(func() {
			switch got, err := s.call(t.Context(), "/"+strings.Repeat("x", 1000)); {
			case got == 200:
			case got == 503, status.Code(err) == codes.Unavailable, status.Code(err) == codes.DeadlineExceeded:
				shed.Add(1)
			default:
				t.Errorf("got %d, %v", got, err)
			}
		})
	}
	calls.Go(func() {
		if _, err := health.NewHealthClient(s.conn).Check(t.Context(), &health.HealthCheckRequest{}); err != nil {
			t.Errorf("a health check: %v", err)
		}
	})
	calls.Wait()
	// The callers share the server's one core, so it may be that the whole burst waits too long.
	if shed.Load() == 0 {
		t.Error("none of the burst was shed")
	}
	s.expect(t, "/", 200) // a call that has not waited is served, even in an overload
}

func TestADrainFailsHealthFirstAndFinishesWhatItBegan(t *testing.T) {
	release := make(chan struct{})
	s := start(t, Options{}, func(_ context.Context, path string) {
		if path == "/slow" {
			<-release
		}
	})
	healthIs := func(service string, want health.HealthCheckResponse_ServingStatus) bool {
		got, _ := health.NewHealthClient(s.conn).Check(t.Context(), &health.HealthCheckRequest{Service: service})
		return got.GetStatus() == want
	}
	if !healthIs("", health.HealthCheckResponse_SERVING) || !healthIs(serviceName, health.HealthCheckResponse_SERVING) {
		t.Fatal("not healthy at the start")
	}

	notice, endNotice := context.WithCancel(t.Context())
	var work sync.WaitGroup
	work.Go(func() { s.Drain(notice, time.Hour) })
	testkit.Eventually(t, "health to fail", func() bool { return healthIs("", health.HealthCheckResponse_NOT_SERVING) })
	s.expect(t, "/during-the-notice", 200)

	work.Go(func() { s.expect(t, "/slow", 200) })
	testkit.Eventually(t, "the slow one to be in progress", func() bool { return s.inProgress.Load() == 1 })
	endNotice()
	testkit.Eventually(t, "new calls to be refused", func() bool { _, err := s.call(t.Context(), "/"); return err != nil })
	close(release)
	work.Wait()
}
