// Command run starts Envoy, cupo, memcached and a small API on loopback, with a
// route for each shipped policy, and keeps them running until Ctrl-C.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

const usualAddress = "127.0.0.1:10000"

func main() {
	listen := flag.String("listen", "", "Envoy's `address` (default "+usualAddress+", or a free port if that is taken)")
	replicas := flag.Int("replicas", 1, "how many replicas of cupo to run")
	module := flag.Bool("module", false, "run cupo inside Envoy, as a dynamic module; each replica is then an Envoy")
	flag.Parse()

	if err := run(*listen, *replicas, *module); err != nil {
		fmt.Fprintln(os.Stderr, "run:", err)
		os.Exit(1)
	}
}

func run(listen string, replicas int, module bool) error {
	if replicas < 1 {
		return errors.New("-replicas must be at least 1")
	}
	if listen == "" && tool.CheckFree(usualAddress) == nil {
		listen = usualAddress
	}
	keys := []stack.Key{
		{ID: "acme-prod", Account: "acme", Secret: "demo_" + rand.Text()},
		{ID: "acme-cron", Account: "acme", Secret: "demo_" + rand.Text()},
	}
	options := stack.Options{
		Keys: stack.KeysYAML(keys...), Replicas: replicas, Module: module,
		Envoy: envoytest.Options{Listen: listen, Routes: []envoytest.Route{
			{Prefix: "/tiered", Policy: "tiered"},
			{Prefix: "/sliding", Policy: "sliding"},
			{Prefix: "/calendar", Policy: "calendar"},
		}},
	}
	if _, err := tool.Find("memcached"); err != nil {
		if replicas > 1 {
			return fmt.Errorf("replicas share their counts through memcached: %w", err)
		}
		fmt.Printf("%v\nThere is no memcached, so cupo counts in its own process.\n", err)
		options.InProcess = true
	}
	if _, err := envoytest.Find(); err != nil {
		return err
	}
	fmt.Println("Building cupo.")
	if _, err := stack.Build(); err != nil {
		return err
	}
	if module {
		if _, err := stack.BuildModule(); err != nil {
			return err
		}
	}

	// Up to here Ctrl-C may simply end the process, as nothing is running yet.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	s, err := stack.Start(options)
	if err != nil {
		return err
	}
	describe(os.Stdout, s, keys, module)
	select {
	case <-ctx.Done():
	case <-s.Envoy.Ended():
		err = errors.Join(errors.New("envoy ended"), s.Envoy.Stop())
	}
	return errors.Join(err, s.Close())
}

func describe(w io.Writer, s *stack.Stack, keys []stack.Key, module bool) {
	fmt.Fprintf(w, "\nEnvoy      %s, with a route for each policy: /tiered, /sliding, /calendar\n", s.URL())
	for _, replica := range s.Replicas {
		place := replica.Addr
		if module {
			place = "inside the Envoy at " + replica.Addr
		}
		fmt.Fprintf(w, "cupo       %s, status page at http://%s/\n", place, replica.Admin)
	}
	for _, node := range s.Memcached {
		fmt.Fprintf(w, "memcached  %s\n", node.Addr)
	}
	fmt.Fprintf(w, "Files      %s: the logs, %s and %s\n\n", s.Dir, stack.KeysFile, stack.TokenFile)
	for _, key := range keys {
		fmt.Fprintf(w, "Key %s of account %s: %s\n", key.ID, key.Account, key.Secret)
	}
	fmt.Fprintf(w, `
200, with the RateLimit headers:
  curl -i -H 'X-API-Key: %[2]s' %[1]s/tiered/orders

401, with no key:
  curl -i %[1]s/tiered/orders

429, on the 61st write of a minute:
  curl -s -X POST -H 'X-API-Key: %[3]s' '%[1]s/tiered/orders/[1-60]' >/dev/null
  curl -i -X POST -H 'X-API-Key: %[3]s' %[1]s/tiered/orders

Ctrl-C stops everything.
`, s.URL(), keys[0].Secret, keys[1].Secret)
}
