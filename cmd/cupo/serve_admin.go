package main

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memcached"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/observe"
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

func (c *serveCmd) adminServer(r replica) (*http.Server, error) {
	handler, err := c.adminHandler(r)
	return &http.Server{
		Handler:        handler,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   time.Minute,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(r.log.Handler(), slog.LevelWarn),
	}, err
}

func (c *serveCmd) adminHandler(r replica) (http.Handler, error) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.observer.Registry(), promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !r.grpc.Ready() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return mux, nil
}
