// Package gc suits Go's garbage collector to a server.
package gc

import (
	"os"
	"runtime/debug"
	"sync"
)

// ballast is never touched, so it is never resident. The collector counts it as
// live all the same, so between cycles the heap grows by half of it, and half of
// what is really live. GOGC=400 is as fast, but makes a large heap five times its size.
var ballast []byte

// How many bytes the heap may grow by between cycles, however little is live.
const (
	ServerHeadroom = 64 << 20
	// ModuleHeadroom is less, as the module makes less garbage, in memory that was meant for Envoy.
	ModuleHeadroom = 24 << 20
)

// Tune sets the collector's pace, unless GOGC or
// GOMEMLIMIT is set. Call it first, while the heap is fresh: memory that has
// been used before would be cleared, and so touched.
func Tune(headroom int) {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 2*headroom)
		debug.SetGCPercent(50)
	}
}

var spell sync.Mutex

// CollectOften keeps the heap close to what is live until restore is called,
// for a spell that makes much garbage. A spell waits for the one before it. Like
// [Tune], it leaves an operator's own settings alone.
func CollectOften() (restore func()) {
	if ballast == nil {
		return func() {}
	}
	spell.Lock()
	usual := debug.SetGCPercent(20)
	return func() {
		debug.SetGCPercent(usual)
		spell.Unlock()
	}
}
