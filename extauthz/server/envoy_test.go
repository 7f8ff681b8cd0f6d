package server

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy"
)

func (r running) behindEnvoy(t *testing.T, edits ...envoy.Edit) *envoy.Envoy {
	t.Helper()
	e, err := envoy.Start(t.TempDir(), envoy.Options{
		Cupo: []string{r.addr}, Timeout: time.Minute, NoAccessLog: true, Workers: 1, Edits: edits,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Kill)
	return e
}

func stat(t *testing.T, e *envoy.Envoy, name string) int64 {
	t.Helper()
	value, err := e.Stat(name)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func ping(t *testing.T, client *http.Client, e *envoy.Envoy, header http.Header) int {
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
func crowd(t *testing.T, e *envoy.Envoy, callers int, again func(status int) bool) {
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

// A slowConn takes a millisecond over each kilobyte that it reads, or about two
// requests: a server that is short of CPU, without using any.
type slowConn struct{ net.Conn }

func (c slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(time.Duration(n) * time.Microsecond)
	return n, err
}

type slowListener struct{ net.Listener }

func (l slowListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return slowConn{conn}, err
}

func startSlow(t *testing.T) running {
	s := start(t, Options{}, func(context.Context, string) {})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go s.Serve(slowListener{listener}) //nolint:errcheck // the calls would fail
	s.addr = listener.Addr().String()
	return s
}

func TestBehindEnvoyASwampedServerGives503sAndRecovers(t *testing.T) {
	s := startSlow(t)
	e := s.behindEnvoy(t, envoy.Set(envoy.ExtAuthz+"/grpc_service/timeout", "0.5s"))
	var sent, whileSwamped atomic.Int64
	crowd(t, e, 4000, func(status int) bool {
		if status != http.StatusOK && status != http.StatusServiceUnavailable {
			t.Errorf("got %d", status)
			return false
		}
		if s.queue.swamped.Load() {
			whileSwamped.Add(1)
		}
		return sent.Add(1) < 50_000 && whileSwamped.Load() < 3000
	})
	if whileSwamped.Load() == 0 {
		t.Errorf("not swamped by %d requests", sent.Load())
	}
	eventually(t, "it has recovered", func() bool {
		return ping(t, http.DefaultClient, e, http.Header{}) == http.StatusOK && !s.queue.swamped.Load()
	})
}

func TestBehindEnvoyABurstIsServedAndOverloadIsShed(t *testing.T) {
	s := startSlow(t)
	e := s.behindEnvoy(t)

	burst := func(when string) {
		var refused atomic.Int64
		crowd(t, e, 2000, func(status int) bool {
			if status != http.StatusOK {
				refused.Add(1)
			}
			return false
		})
		if n := refused.Load(); n > 0 {
			t.Errorf("%s: %d of a burst of 2,000 were refused", when, n)
		}
	}
	burst("at first")

	var sent, shed atomic.Int64
	crowd(t, e, 4000, func(status int) bool {
		if status == http.StatusServiceUnavailable {
			shed.Add(1)
		}
		return sent.Add(1) < 30_000 && shed.Load() < 100
	})
	if shed.Load() < 100 {
		t.Errorf("%d of %d were shed", shed.Load(), sent.Load())
	}
	// A reply ahead of the call's own message must still be a denial to Envoy, not an error.
	if denied := stat(t, e, "http.public.ext_authz.denied"); denied != shed.Load() {
		t.Errorf("Envoy took %d of the %d for denials", denied, shed.Load())
	}

	if status := ping(t, http.DefaultClient, e, http.Header{}); status != http.StatusOK {
		t.Errorf("got %d once the load had gone", status)
	}
	eventually(t, "the overload is forgotten", func() bool { return s.queue.limitAt(time.Now()) == 0 })
	burst("afterwards")
}

func TestEnvoyMayPingAnIdleConnectionOften(t *testing.T) {
	s := start(t, Options{}, func(context.Context, string) {})
	e := s.behindEnvoy(t, envoy.Set(
		envoy.Clusters+"/cupo/typed_extension_protocol_options/envoy.extensions.upstreams.http.v3.HttpProtocolOptions/explicit_http_config",
		"http2_protocol_options: {connection_keepalive: {interval: 0.05s, timeout: 60s}}"))
	ping(t, http.DefaultClient, e, http.Header{})
	const acknowledgement = 17 // bytes
	enough := stat(t, e, "cluster.cupo.upstream_cx_rx_bytes_total") + 20*acknowledgement
	eventually(t, "twenty pings are answered", func() bool {
		if stat(t, e, "cluster.cupo.upstream_cx_destroy") > 0 {
			t.Fatal("the server hung up")
		}
		return stat(t, e, "cluster.cupo.upstream_cx_rx_bytes_total") >= enough
	})
}
