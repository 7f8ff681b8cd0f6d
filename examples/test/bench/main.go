// Bench times cupo against the least that a limiter could cost and, given their
// binaries, against envoyproxy/ratelimit or another build of cupo.
// docs/benchmarks.md has the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/prometheus/procfs"
)

type settings struct {
	Suites       []string      `default:"core,e2e" enum:"core,e2e,wide,wide-module" help:"Any of core, e2e, wide and wide-module."`
	Cases        []string      `help:"Run only these cases, whatever their suite."`
	Candidates   []string      `name:"contestants" help:"Run only these contestants."`
	Ratelimit    string        `env:"RATELIMIT" placeholder:"PATH" help:"The binary of envoyproxy/ratelimit, to enter it."`
	Baseline     string        `placeholder:"PATH" help:"Another cupo binary, such as the last release, to compare with."`
	Rounds       int           `help:"Turns for each contestant. By default 5 in core, 15 in e2e (5 for its floods) and 3 in the wide ones."`
	Duration     time.Duration `default:"4s" help:"The length of a turn."`
	Keys         int           `default:"100000" help:"Keys in spread, and in the cases built on it."`
	Rate         float64       `help:"Requests a second in the latency case. By default half the peer's top rate on spread, or with no peer 10000."`
	Timeout      time.Duration `default:"1s" help:"How long a limiter has to answer."`
	Instructions bool          `help:"Also count Envoy's instructions for a request, with valgrind."`
	Profile      bool          `help:"Save a CPU profile of cupo in each case. This slows cupo a little."`
	Out          string        `default:"out/bench" type:"path" help:"The folder for results."`
}

// Validate is called by kong.
func (s settings) Validate() error {
	switch {
	case s.Rounds < 0 || s.Rate < 0 || s.Timeout < time.Millisecond:
		return errors.New("--rounds, --rate and --timeout must be above 0")
	case s.Duration <= 0 || s.Duration > 10*time.Minute:
		return errors.New("--duration must be above 0, and at most 10m")
	case s.Keys < 100 || s.Keys > 1_000_000:
		return errors.New("--keys must be from 100 to 1000000")
	}
	return nil
}

func main() {
	var s settings
	parser := kong.Parse(&s, kong.Description("Times cupo and its rivals, in turns, on loopback."))
	debug.SetGCPercent(400) // the driver's collector would take CPU from the candidate
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, s, os.Stdout, os.Stderr)
	stop()
	parser.FatalIfErrorf(err)
}

// run reports whatever was measured, even if it is interrupted.
func run(ctx context.Context, s settings, out, progress io.Writer) error {
	machine, err := describeMachine()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "cupo-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{settings: s, dir: dir, progress: progress, results: results{
		Started: time.Now(), Command: os.Args[1:], Machine: machine, Seconds: s.Duration.Seconds(), Keys: s.Keys,
	}}
	if err := errors.Join(os.MkdirAll(s.Out, 0o755), b.prepare(ctx)); err != nil {
		return err
	}
	b.runAll(ctx)

	b.results.compare()
	b.results.print(out)
	if err := errors.Join(b.save(out), ctx.Err()); err != nil {
		return err
	}
	if faulty := b.results.where(func(r *row) bool { return len(r.Faults) > 0 }); len(faulty) > 0 {
		return fmt.Errorf("%d of the %d rows had a fault, and show no figures", len(faulty), len(b.results.Rows))
	}
	return nil
}

// save names its files by the time, so that a quick run never replaces a long one.
func (b *bench) save(out io.Writer) error {
	encoded, err := json.MarshalIndent(b.results, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(b.outFile(".json"), encoded, 0o644); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nwrote", b.outFile(".json"))
	drawn, err := b.results.saveChart(b.outFile(".png"))
	if drawn && err == nil {
		fmt.Fprintln(out, "wrote", b.outFile(".png"))
	}
	return err
}

func (b *bench) outFile(suffix string) string {
	return filepath.Join(b.Out, b.results.Started.Format("20060102-150405")+suffix)
}

func describeMachine() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", fmt.Errorf("the benchmarks need Linux, as they read CPU time from /proc: %w", err)
	}
	cpus, err := proc.CPUInfo()
	if err != nil || len(cpus) == 0 {
		return "", errors.Join(errors.New("/proc/cpuinfo names no CPU"), err)
	}
	return fmt.Sprintf("%d cores of %s (%s), %s", runtime.GOMAXPROCS(0), cpus[0].ModelName, runtime.GOARCH, runtime.Version()), nil
}
