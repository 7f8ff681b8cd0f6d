package replica

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/admin"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/address"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
)

// ServeAdmin opens the admin port, and serves it until the replica is closed.
// If serving fails before that, the error is sent to failed.
func (r *Replica) ServeAdmin(failed chan<- error) (net.Addr, error) {
	token, err := admin.ReadToken(r.config.AdminTokenFile)
	if err != nil {
		return nil, err
	}
	listener, err := address.Listen(r.config.Admin)
	if err != nil {
		return nil, fmt.Errorf("--admin %s: %w", r.config.Admin, err)
	}
	host, _ := os.Hostname() // only a caption
	r.admin = &http.Server{
		Handler: admin.New(admin.Options{
			Addr: listener.Addr(), Token: token, Pprof: r.config.Pprof, Replica: host, Version: r.config.Version,
			Metrics: r.metrics, Limiter: r.limiter, Nodes: r.nodes, Log: r.Log,
			Ready:   func() bool { return !r.draining.Load() },
			Current: func() (*policy.Set, keys.Directory) { return &r.service.Config().Set, r.service.Keys() },
		}),
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   time.Minute,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(r.Log.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := r.admin.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			failed <- err
		}
	}()
	return listener.Addr(), nil
}

func (r *Replica) nodes() []admin.Node {
	nodes := []admin.Node{}
	if r.pool != nil {
		for _, state := range r.pool.Nodes() {
			nodes = append(nodes, admin.Node(state))
		}
	}
	return nodes
}
