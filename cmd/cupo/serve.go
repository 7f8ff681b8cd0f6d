package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cupo-ratelimit/cupo/cmd/cupo/gc"
	"github.com/cupo-ratelimit/cupo/extauthz/flags"
	"github.com/cupo-ratelimit/cupo/extauthz/grpcserver"
	"github.com/cupo-ratelimit/cupo/extauthz/replica"
	"github.com/cupo-ratelimit/cupo/extauthz/tracing"
)

type serveCmd struct {
	Listen grpcserver.Address `default:"127.0.0.1:9191" single:"give one address, such as :9191 for every interface" help:"Where Envoy calls: HOST:PORT or unix:PATH."`
	Drain  time.Duration      `default:"2s" help:"How long to go on serving after SIGTERM while health checks fail. Make it longer than Envoy's probe interval."`

	Replica replica.Flags    `embed:""`
	TLS     replica.TLSFlags `embed:"" group:"TLS on the gRPC port:"`
}

func (*serveCmd) Help() string {
	return `The policies, keys and certificates reload when they change, and on SIGHUP.

Examples:

    cupo serve --memcached none --state cupo.state --keys keys.yaml
    cupo serve --memcached cache-0:11211,cache-1:11211 --config cupo.yaml --keys keys/`
}

func (c *serveCmd) Run(given *flags.Sources) error {
	if err := c.Listen.Check(); err != nil {
		return fmt.Errorf("--listen %s: %w", c.Listen, err)
	}
	if c.Drain < 0 {
		return errors.New("--drain is negative; give a span such as 2s, or 0s to stop at once")
	}
	gc.Tune(gc.ServerHeadroom)
	// By default, a reload while starting or a lost log reader would be fatal.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)

	r, err := replica.New(replica.Config{Flags: c.Replica, Given: *given, Version: currentVersion(), LoadingKeys: gc.CollectOften})
	if err != nil {
		return err
	}
	defer r.Close()
	certificates, err := r.WatchCertificates(c.TLS)
	if err != nil {
		return err
	}
	tracer, err := tracing.FromEnvironment(context.Background(), currentVersion(), r.Log)
	if err != nil {
		return err
	}
	defer tracer.Close()
	server := grpcserver.New(r, grpcserver.Options{TLS: certificates, Tracer: tracer, Log: r.Log})

	stops, failed := make(chan os.Signal, 1), make(chan error, 2)
	signal.Notify(stops, syscall.SIGTERM, os.Interrupt)
	listener, err := c.Listen.Listen()
	if err != nil {
		return fmt.Errorf("--listen %s: %w", c.Listen, err)
	}
	defer listener.Close()
	admin, err := r.ServeAdmin(func(err error) { failed <- err })
	if err != nil {
		return err
	}
	go func() { failed <- server.Serve(listener) }()
	r.Log.Info("serving", "listen", listener.Addr().String(), "admin", admin.String(), "version", currentVersion())

	go func() {
		for range hangups {
			r.Reload()
		}
	}()
	select {
	case err := <-failed:
		return err
	case received := <-stops:
		c.drain(r, server, received)
		return nil
	}
}

// drain gives Envoy time to notice, except after Ctrl-C or a second signal.
func (c *serveCmd) drain(r *replica.Replica, server *grpcserver.Server, received os.Signal) {
	impatient, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	notice := c.Drain
	if received == os.Interrupt {
		notice = 0
	}
	r.Log.Info("draining", "for", notice.String())
	r.Drain()
	server.Drain(impatient, notice)
}
