package main

import (
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memcached"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/admin"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/observe"
	"github.com/cupo-ratelimit/cupo/extauthz/policy"
	"github.com/cupo-ratelimit/cupo/extauthz/server"
)

// A replica is the running parts that the admin port shows and acts on.
type replica struct {
	service  *extauthz.Service
	limiter  *counters.Limiter
	pool     *memcached.Pool // nil with --memcached none
	observer *observe.Observer
	grpc     *server.Server
	log      *slog.Logger
}

// An adminServer makes its handler once it has a listener, as the access rules
// depend on the address that was really bound.
type adminServer struct {
	*http.Server
	options admin.Options
}

func (s adminServer) Serve(listener net.Listener) error {
	s.options.Addr = listener.Addr()
	s.Handler = admin.New(s.options)
	return s.Server.Serve(listener)
}

func (c *serveCmd) adminServer(r replica) (adminServer, error) {
	token, err := admin.ReadToken(c.AdminTokenFile)
	if err != nil {
		return adminServer{}, err
	}
	host, _ := os.Hostname() // only a caption
	options := admin.Options{
		Token: token, Pprof: c.Pprof,
		Replica: host, Version: currentVersion(),
		Observer: r.observer, Limiter: r.limiter, Ready: r.grpc.Ready, Log: r.log,
		Current: func() (*policy.Set, keys.Directory) { return r.service.Policies(), r.service.Keys() },
	}
	if r.pool != nil {
		options.Nodes = r.nodes
	}
	return adminServer{options: options, Server: &http.Server{
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   time.Minute,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(r.log.Handler(), slog.LevelWarn),
	}}, nil
}

func (r replica) nodes() (nodes []admin.Node) {
	for _, state := range r.pool.Nodes() {
		nodes = append(nodes, admin.Node(state))
	}
	return nodes
}
