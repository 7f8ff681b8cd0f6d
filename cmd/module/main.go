//go:build linux

// Module is libcupo.so, which runs cupo inside Envoy: `make module` builds it.
// It binds extauthz/module to Envoy's C interface, and sets up the Go runtime.
package main

// Envoy's functions are found when it loads the library. They are all looked up
// then (-z now), so that an Envoy which lacks one fails there, and not on a request.

// #cgo LDFLAGS: -Wl,--unresolved-symbols=ignore-all -Wl,-z,now
// #include "abi.h"
import "C"

import (
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	_ "time/tzdata" // calendar windows need zones, and a bare container has none

	"github.com/cupo-ratelimit/cupo/cmd/cupo/gc"
	"github.com/cupo-ratelimit/cupo/extauthz/module"
)

// version is set by -ldflags "-X main.version=v1.2.3".
var version = "(devel)"

func main() {} // a library's is never run

var host module.Host

// setUp runs on Envoy's main thread, when the library has been loaded.
var setUp = sync.OnceFunc(func() {
	host.Version, host.LoadingKeys = version, gc.CollectOften
	host.Validating, host.HotRestart = bool(C.is_validating()), isHotRestart(os.Args)
	gc.Tune(gc.ModuleHeadroom)
	tuneThreads(int(C.worker_count()))
	// Envoy ignores this signal, and Go would let a lost log reader end the process.
	signal.Ignore(syscall.SIGPIPE)
})

// isHotRestart reads Envoy's command line, as its interface for modules does not say.
func isHotRestart(args []string) bool {
	at := slices.Index(args, "--restart-epoch")
	return at >= 0 && at+1 < len(args) && args[at+1] != "0"
}

// envoyStarted runs once Envoy's main loop does. Only then can the module take
// SIGHUP: while starting, Envoy installs a handler that discards it.
var envoyStarted = sync.OnceFunc(func() {
	host.Serving()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			host.Reload()
		}
	}()
})
