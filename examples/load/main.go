// Load sends mixed traffic through Envoy to two replicas of cupo, and exits 1 if
// any limit was over- or under-enforced. docs/benchmarks.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// Every request is kept to be checked, and every polite client has a key.
const mostRequests, highestRate = 10_000_000, 100_000

type settings struct {
	Rate     int           `default:"500" help:"Requests a second, over all callers."`
	Duration time.Duration `default:"20s" help:"How long to send. Past a minute, windows open again."`
	Page     string        `default:"out/load.html" type:"path" help:"Where the plots go."`
}

// Validate is called by kong.
func (s settings) Validate() error {
	if s.Rate < 1 || s.Rate > highestRate || s.Duration <= 0 {
		return fmt.Errorf("--rate must be from 1 to %d, and --duration above 0", highestRate)
	}
	if float64(s.Rate)*s.Duration.Seconds() > mostRequests {
		return fmt.Errorf("%d a second for %v is over %d requests; lower --rate or --duration", s.Rate, s.Duration, mostRequests)
	}
	return nil
}

func main() {
	var s settings
	parser := kong.Parse(&s, kong.Description("Checks cupo's limits under mixed traffic through Envoy, on loopback."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	callers := newMix(s.Rate)
	err := run(ctx, s, callers, stackFor(callers), os.Stdout)
	stop()
	parser.FatalIfErrorf(err)
}

func stackFor(callers *mix) stack.Options {
	return stack.Options{Replicas: 2, Keys: stack.KeysYAML(callers.keys()...), Envoy: envoytest.Options{NoAccessLog: true}}
}

// run checks whatever was sent, even if it is interrupted.
func run(ctx context.Context, s settings, callers *mix, options stack.Options, out io.Writer) error {
	if err := os.MkdirAll(filepath.Dir(s.Page), 0o755); err != nil {
		return err
	}
	fmt.Fprintln(out, "starting memcached, two replicas of cupo and Envoy")
	servers, err := stack.Start(options)
	if err != nil {
		return err
	}
	requests := callers.send(ctx, servers.URL(), s.Rate, s.Duration, out)
	crashed := servers.Close()

	r := newReport(callers.groups, requests)
	fmt.Fprintln(out)
	r.print(out)
	if err = r.writePage(s.Page); err == nil {
		fmt.Fprintln(out, "\nplots:", s.Page)
	}
	return errors.Join(r.Failure(), crashed, err, ctx.Err())
}
