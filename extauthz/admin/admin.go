// Package admin is a replica's HTTP side: metrics, health, the status page, and
// the JSON API behind cupo usage, reset, block, unblock and top, with its client.
package admin

import (
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/metrics"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// Options describe the replica. All are required but Token, Pprof and Save.
type Options struct {
	// Addr is where the handler listens. On loopback, reading needs no token.
	Addr net.Addr
	// Token is needed for every change. Without one, changes are off.
	Token string
	// Pprof serves Go's profiles at /debug/pprof/, to those who may read.
	Pprof bool

	Replica, Version string
	Metrics          *metrics.Recorder
	Limiter          *counters.Limiter
	// Current returns the policies and keys in force.
	Current func() (*policy.Set, keys.Directory)
	// Nodes lists none for a replica that counts alone.
	Nodes func() []Node
	// Save is called after each reset, block and unblock, to make it last.
	Save func() error
	// Ready reports whether the replica should be sent requests.
	Ready func() bool
	Log   *slog.Logger
}

// apiHeader tells cupo's replies from those of some other server on the port.
const apiHeader = "X-Cupo-Admin"

//go:embed page
var embedded embed.FS

type server struct{ Options }

// New returns the handler, and adds the replica's own figures to the Recorder's metrics.
func New(o Options) http.Handler {
	s := &server{o}
	o.Metrics.Registry().MustRegister(collector{s})

	mux, g := http.NewServeMux(), guard{token: o.Token, local: isLocal(o.Addr)}
	route := func(pattern string, a action, handler http.HandlerFunc) { mux.Handle(pattern, g.protect(a, handler)) }
	page, _ := fs.Sub(embedded, "page") // fails only on a malformed name

	route("GET /metrics", probe, promhttp.HandlerFor(o.Metrics.Registry(), promhttp.HandlerOpts{MaxRequestsInFlight: 16}).ServeHTTP)
	route("GET /healthz", probe, health(func() bool { return true }))
	route("GET /readyz", probe, health(o.Ready))
	route("GET /{$}", read, http.FileServerFS(page).ServeHTTP)
	route("GET /{file}", read, http.FileServerFS(page).ServeHTTP)
	route("GET /api/status", read, api(s.status))
	route("GET /api/top", read, api(s.top))
	route("GET /api/usage", read, api(s.usage))
	route("POST /api/reset", change, api(s.reset))
	route("POST /api/block", change, api(s.block))
	route("POST /api/unblock", change, api(s.unblock))
	if o.Pprof {
		route("GET /debug/pprof/", read, pprof.Index)
		route("GET /debug/pprof/profile", read, pprof.Profile)
		route("GET /debug/pprof/trace", read, pprof.Trace)
	}
	return mux
}

func health(ok func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !ok() {
			http.Error(w, "not serving", http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n")) // a caller that has gone needs no answer
	}
}

func api[Reply any](answer func(*http.Request) (Reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		reply, err := answer(r)
		if err == nil {
			writeJSON(w, http.StatusOK, reply)
			return
		}
		refusal, ok := errors.AsType[*Error](err)
		if !ok {
			refusal = errorf(http.StatusServiceUnavailable, "%v", err)
		}
		writeJSON(w, refusal.Status, refusal)
	}
}

func writeJSON[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(apiHeader, "1")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a caller that has gone needs no answer
}
