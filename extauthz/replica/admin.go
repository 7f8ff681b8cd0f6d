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

// ServeAdmin opens the admin port, and serves it until [Replica.StopAdmin] or
// [Replica.Close]. If serving fails before that, it calls failed.
func (r *Replica) ServeAdmin(failed func(error)) (net.Addr, error) {
	token, err := admin.ReadToken(r.config.AdminTokenFile)
	if err != nil {
		return nil, err
	}
	listener, err := address.Listen(r.config.Admin)
	if err != nil {
		return nil, fmt.Errorf("--admin %s: %w", r.config.Admin, err)
	}
	if r.adminHandler == nil { // it registers metrics, so it is kept for when the port opens again
		host, _ := os.Hostname() // only a caption
		r.adminHandler = admin.New(admin.Options{
			Addr: listener.Addr(), Token: token, Pprof: r.config.Pprof, Replica: host, Version: r.config.Version,
			Metrics: r.metrics, Limiter: r.limiter, Nodes: r.nodes, Log: r.Log,
			Ready:   func() bool { return !r.draining.Load() },
			Current: func() (*policy.Set, keys.Directory) { return &r.service.Config().Set, r.service.Keys() },
		})
	}
	server := &http.Server{
		Handler:        r.adminHandler,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   time.Minute,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(r.Log.Handler(), slog.LevelWarn),
	}
	r.stopAdmin = func() {
		server.Close()
		listener.Close() // the server knows of it only once Serve has begun
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			failed(err)
		}
	}()
	return listener.Addr(), nil
}

// StopAdmin closes the admin port, if it is open. When it returns, the address is free.
func (r *Replica) StopAdmin() {
	if r.stopAdmin != nil {
		r.stopAdmin()
		r.stopAdmin = nil
	}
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
