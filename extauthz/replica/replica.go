// Package replica wires up one running cupo: its store, its files and their
// reloads, the decision, the metrics and the admin port. A transport, such as
// the gRPC server, hands it requests.
package replica

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memcached"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/flags"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/address"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/logging"
	"github.com/cupo-ratelimit/cupo/extauthz/metrics"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
)

// Flags are the settings of a replica that its operator chooses. The tags are kong's.
type Flags struct {
	Config         string `placeholder:"FILE" single:"put all the policies in one file" help:"The policies. Without it: tiered, sliding and calendar, as shipped."`
	Keys           string `placeholder:"FILE_OR_DIR" single:"put the files in one directory, and name that" help:"The API keys."`
	Admin          string `default:"127.0.0.1:9192" single:"give one address, such as :9192 for every interface" help:"Where metrics, health, the status page and the admin API are served."`
	AdminTokenFile string `placeholder:"FILE" single:"there is one token" help:"A file holding the admin token. Without one, reset and block are off."`
	LogFormat      string `default:"text" enum:"text,json" help:"text or json."`
	LogLevel       string `default:"info" enum:"debug,info,warn,error" help:"debug, info, warn or error."`
	Pprof          bool   `help:"Serve Go's profiles on the admin port, at /debug/pprof/."`

	Store StoreFlags `embed:"" group:"Counters:"`
}

// A Config describes a replica. All but the Flags may be left out.
type Config struct {
	Flags
	// Given says where the flags came from, so that those with no effect can be named.
	Given   flags.Sources
	Version string
	// Now is the clock of every decision: windows, expiries and blocks. By default it is time.Now.
	Now func() time.Time
	// LoadingKeys is called before the keys are read, which makes much garbage. It returns what to call after.
	LoadingKeys func() (done func())
	// Overlaps says that the replica which this one replaces may still be running.
	Overlaps bool
}

// A Replica decides requests by the files in force. It is safe for concurrent use.
type Replica struct {
	// Log is the replica's log, which holds back floods of one message.
	Log *slog.Logger

	config   Config
	pool     *memcached.Pool // nil with --memcached none
	limiter  *counters.Limiter
	state    *stateFile // nil without --state
	service  *extauthz.Service
	metrics  *metrics.Recorder
	watchers watchers
	draining atomic.Bool

	adminHandler http.Handler // nil until ServeAdmin
	stopAdmin    func()       // nil unless the admin port is open
}

// New connects to the store and loads the files. The admin port opens with [Replica.ServeAdmin].
func New(c Config) (*Replica, error) {
	if err := address.Check(c.Admin); err != nil {
		return nil, fmt.Errorf("--admin %s: %w", c.Admin, err)
	}
	r := &Replica{Log: c.logger(), config: c, metrics: metrics.New()}
	if ignored := c.Given.IgnoredVariables(); len(ignored) > 0 {
		r.Log.Warn("these variables have no effect", "variables", strings.Join(ignored, ", "))
	}
	var err error
	if r.pool, err = c.Store.open(&c.Given, r.Log); err != nil {
		return nil, err
	}
	options := counters.Options{Log: r.Log, Memory: int64(c.Store.CounterMemory) << 20, Now: c.Now}
	if r.pool != nil {
		options.Nodes = r.pool.Stores()
	}
	r.limiter = counters.New(options)
	r.service = extauthz.New(r.limiter, r.Log)
	r.watchers.ctx, r.watchers.stop = context.WithCancel(context.Background())
	if err = r.watchConfig(); err == nil {
		err = r.watchKeys()
	}
	if path := c.Store.State; err == nil && path != "" {
		if r.state, err = openState(path, c.Overlaps, r.limiter, r.Log); err != nil {
			err = fmt.Errorf("--state %s: %w", path, err)
		}
	}
	if err != nil {
		r.release()
		return nil, err
	}
	return r, nil
}

func (f *Flags) logger() *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.LogLevel)) // kong has checked it
	options := &slog.HandlerOptions{Level: level}
	if f.LogFormat == "json" {
		return slog.New(logging.Quiet(slog.NewJSONHandler(os.Stderr, options)))
	}
	return slog.New(logging.Quiet(slog.NewTextHandler(os.Stderr, options)))
}

var decisions = sync.Pool{New: func() any { return new(extauthz.Decision) }}

// Check decides a request, replaces out with its reply, and records it in the
// metrics. A panic on the way is a 500 for this request alone.
func (r *Replica) Check(ctx context.Context, req *check.Request, out *check.Reply) (summary extauthz.Summary) {
	began, d := time.Now(), decisions.Get().(*extauthz.Decision)
	defer func() {
		if cause := recover(); cause != nil {
			r.Log.Error("panic while deciding a request", "panic", cause, "stack", string(debug.Stack()))
			d = &extauthz.Decision{Outcome: extauthz.Internal}
			reply.Render(out, req, d)
		}
		summary = d.Summary()
		r.metrics.Record(summary, time.Since(began))
		for other := range d.OtherShadowRefusals {
			r.metrics.RecordAlso(other)
		}
		d.Reset(extauthz.Internal) // which lets go of the secret
		decisions.Put(d)
	}()
	r.service.Decide(ctx, req, d)
	reply.Render(out, req, d)
	return summary
}

// Refused records a request that the transport turned away without a [Replica.Check].
func (r *Replica) Refused(outcome extauthz.Outcome) {
	r.metrics.Record(extauthz.Summary{Outcome: outcome}, 0)
}

// Drain makes /readyz fail. Requests are still decided.
func (r *Replica) Drain() { r.draining.Store(true) }

// handOverTime bounds the work of stopping. With the default drain, it fits the 30 s that
// Kubernetes allows before it kills a pod.
const handOverTime = 20 * time.Second

// Close stops the replica, once it has left its counts to those that go on or follow.
func (r *Replica) Close() {
	r.StopAdmin()
	r.watchers.stop()
	r.service.Retire()
	ctx, cancel := context.WithTimeout(context.Background(), handOverTime)
	defer cancel()
	if err := r.limiter.HandOver(ctx); err != nil {
		r.Log.Warn("could not hand all of this replica's counts and blocks over to memcached", "error", err)
	}
	if r.state != nil {
		r.state.close()
	}
	r.release()
	r.Log.Info("stopped")
}

// saveState makes a block or a reset outlast a crash.
func (r *Replica) saveState() error {
	if r.state == nil {
		return nil
	}
	return r.state.save()
}

func (r *Replica) release() {
	r.watchers.stop()
	r.service.Close()
	r.limiter.Close()
	if r.pool != nil {
		r.pool.Close()
	}
}
