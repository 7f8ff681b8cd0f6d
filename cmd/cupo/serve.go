package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/observe"
	"github.com/cupo-ratelimit/cupo/extauthz/server"
	"github.com/cupo-ratelimit/cupo/extauthz/tracing"
)

type serveCmd struct {
	Config         string        `placeholder:"FILE" single:"put all the policies in one file" help:"The policies. Without it: tiered, sliding and calendar, as shipped."`
	Keys           string        `placeholder:"FILE_OR_DIR" single:"put the files in one directory, and name that" help:"The API keys."`
	Listen         string        `default:"127.0.0.1:9191" single:"give one address, such as :9191 for every interface" help:"Where Envoy calls: HOST:PORT or unix:PATH."`
	Admin          string        `default:"127.0.0.1:9192" single:"give one address, such as :9192 for every interface" help:"Where metrics, health, the status page and the admin API are served."`
	AdminTokenFile string        `placeholder:"FILE" single:"there is one token" help:"A file holding the admin token. Without one, reset and block are off."`
	Drain          time.Duration `default:"2s" help:"How long to go on serving after SIGTERM while health checks fail. Make it longer than Envoy's probe interval."`
	LogFormat      string        `default:"text" enum:"text,json" help:"text or json."`
	LogLevel       string        `default:"info" enum:"debug,info,warn,error" help:"debug, info, warn or error."`
	Pprof          bool          `help:"Serve Go's profiles on the admin port, at /debug/pprof/."`

	Store storeFlags `embed:"" group:"Counters:"`
	TLS   tlsFlags   `embed:"" group:"TLS on the gRPC port:"`
}

func (*serveCmd) Help() string {
	return `The policies, keys and certificates reload when they change, and on SIGHUP.

Examples:

    cupo serve --memcached none --keys keys.yaml
    cupo serve --memcached cache-0:11211,cache-1:11211 --config cupo.yaml --keys keys/`
}

// checkFlags refuses what it can before anything is opened or dialled.
func (c *serveCmd) checkFlags() error {
	if _, err := checkAddress(c.Listen); err != nil {
		return fmt.Errorf("--listen %s: %w", c.Listen, err)
	}
	if _, err := checkAddress(c.Admin); err != nil {
		return fmt.Errorf("--admin %s: %w", c.Admin, err)
	}
	if c.Drain < 0 {
		return errors.New("--drain is negative; give a span such as 2s, or 0s to stop at once")
	}
	return nil
}

func (c *serveCmd) Run(given *settings) error {
	if err := c.checkFlags(); err != nil {
		return err
	}
	server.TuneCollector()
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE) // by default, a reload while starting or a lost log reader would be fatal
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	log, observer := c.logger(), observe.New()

	if ignored := given.ignoredVariables(); len(ignored) > 0 {
		log.Warn("these variables have no effect", "variables", strings.Join(ignored, ", "))
	}

	limiter, pool, err := c.Store.open(given, log)
	if err != nil {
		return err
	}
	if pool != nil {
		defer pool.Close()
	}
	defer limiter.Close()

	service := extauthz.New(limiter, log)
	defer service.Close()
	files := follower{ctx: ctx, observer: observer, log: log}
	if err := files.policies(service, c.Config, c.Keys != ""); err != nil {
		return err
	}
	if err := files.keys(service, c.Keys); err != nil {
		return err
	}
	certificates, err := files.certificates(c.TLS)
	if err != nil {
		return err
	}

	tracer, err := tracing.FromEnvironment(ctx, currentVersion(), log)
	if err != nil {
		return err
	}
	defer tracer.Close()

	grpc := server.New(service.Decide, server.Options{TLS: certificates, Observer: observer, Tracer: tracer, Log: log})
	admin, err := c.adminServer(replica{service, limiter, pool, observer, grpc, log})
	if err != nil {
		return err
	}
	defer admin.Close()

	grpcListener, err := listen(c.Listen)
	if err != nil {
		return fmt.Errorf("--listen %s: %w", c.Listen, err)
	}
	defer grpcListener.Close()
	adminListener, err := listen(c.Admin)
	if err != nil {
		return fmt.Errorf("--admin %s: %w", c.Admin, err)
	}

	signals, failed := make(chan os.Signal, 1), make(chan error, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	go func() { failed <- grpc.Serve(grpcListener) }()
	go func() { failed <- admin.Serve(adminListener) }()
	log.Info("serving", "listen", grpcListener.Addr().String(), "admin", adminListener.Addr().String(), "version", currentVersion())

	select {
	case err := <-failed:
		return err
	case received := <-signals:
		c.drain(grpc, received, log)
		return nil
	}
}

// drain gives Envoy time to notice, except after Ctrl-C or a second signal.
func (c *serveCmd) drain(grpc *server.Server, received os.Signal, log *slog.Logger) {
	impatient, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	notice := c.Drain
	if received == os.Interrupt {
		notice = 0
	}
	log.Info("draining", "for", notice.String())
	grpc.Drain(impatient, notice)
	log.Info("stopped")
}

func (c *serveCmd) logger() *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(c.LogLevel)) // kong has checked it
	options := &slog.HandlerOptions{Level: level}
	if c.LogFormat == "json" {
		return slog.New(observe.Quiet(slog.NewJSONHandler(os.Stderr, options)))
	}
	return slog.New(observe.Quiet(slog.NewTextHandler(os.Stderr, options)))
}
