//go:build !short

package grpcserver

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func (r running) behindEnvoy(t *testing.T, edits ...envoytest.Edit) *envoytest.Envoy {
	t.Helper()
	e, err := envoytest.Start(t.TempDir(), envoytest.Options{
		Cupo: []string{r.addr}, Timeout: time.Minute, NoAccessLog: true, Workers: 1, Edits: edits,
	})
	testkit.Must(t, err)
	t.Cleanup(e.Kill)
	return e
}

func stat(t *testing.T, e *envoytest.Envoy, name string) int64 {
	t.Helper()
	value, err := e.Stat(name)
	testkit.Must(t, err)
	return value
}

func ping(t *testing.T, client *http.Client, e *envoytest.Envoy, header http.Header) int {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, e.URL()+"/ping", nil)
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		t.Error(err)
		return 0
	}
	defer response.Body.Close()
	io.Copy(io.Discard, response.Body) //nolint:errcheck // only the status matters
	return response.StatusCode
}

// crowd has so many callers at once each send requests for as long as again holds.
func crowd(t *testing.T, e *envoytest.Envoy, callers int, again func(status int) bool) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	var clients []*http.Client
	for range callers / 500 {
		client := &http.Client{Transport: &http.Transport{Protocols: &protocols}}
		defer client.CloseIdleConnections()
		ping(t, client, e, http.Header{})
		clients = append(clients, client)
	}
	var all sync.WaitGroup
	for i := range callers {
		all.Go(func() {
			for more := true; more; {
				more = again(ping(t, clients[i%len(clients)], e, http.Header{}))
			}
		})
	}
	all.Wait()
}

func TestBehindEnvoyAServerShortOfCPUShedsWith503sAndRecovers(t *testing.T) {
	s := startShortOfCPU(t)
	e := s.behindEnvoy(t, envoytest.Set(envoytest.ExtAuthz+"/grpc_service/timeout", "0.5s"))
	var sent atomic.Int64
	crowd(t, e, 2000, func(status int) bool {
		if status != http.StatusOK && status != http.StatusServiceUnavailable {
			t.Errorf("got %d", status)
			return false
		}
		return sent.Add(1) < 10_000
	})
	s.shedder.mu.Lock()
	overloaded := !s.shedder.overloadUntil.IsZero()
	s.shedder.mu.Unlock()
	if served := stat(t, e, "http.public.ext_authz.ok"); served == 0 || !overloaded {
		t.Errorf("%d were served; overloaded: %t", served, overloaded)
	}
	testkit.Eventually(t, "it has recovered", func() bool { return ping(t, http.DefaultClient, e, http.Header{}) == http.StatusOK })
}

func TestEnvoyTakesAReplyAheadOfTheCallsOwnMessageForADenial(t *testing.T) {
	s := start(t, Options{}, func(context.Context, string) {})
	e := s.behindEnvoy(t)
	s.inProgress.Store(maxInProgress)
	if status, denied := ping(t, http.DefaultClient, e, http.Header{}), stat(t, e, "http.public.ext_authz.denied"); status != 503 || denied != 1 {
		t.Errorf("got %d, and Envoy counts %d denials", status, denied)
	}
}

func TestEnvoyMayPingAnIdleConnectionOften(t *testing.T) {
	s := start(t, Options{}, func(context.Context, string) {})
	e := s.behindEnvoy(t, envoytest.Set(
		envoytest.Clusters+"/cupo/typed_extension_protocol_options/envoy.extensions.upstreams.http.v3.HttpProtocolOptions/explicit_http_config",
		"http2_protocol_options: {connection_keepalive: {interval: 0.05s, timeout: 60s}}"))
	ping(t, http.DefaultClient, e, http.Header{})
	const acknowledgement = 17 // bytes
	enough := stat(t, e, "cluster.cupo.upstream_cx_rx_bytes_total") + 20*acknowledgement
	testkit.Eventually(t, "twenty pings are answered", func() bool {
		if stat(t, e, "cluster.cupo.upstream_cx_destroy") > 0 {
			t.Fatal("the server hung up")
		}
		return stat(t, e, "cluster.cupo.upstream_cx_rx_bytes_total") >= enough
	})
}
