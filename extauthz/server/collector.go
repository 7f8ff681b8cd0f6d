package server

import (
	"os"
)

// ballast is never touched, so it is never resident. The collector counts it as
// live all the same, and so lets a small heap grow 64 MB more between cycles.
// GOGC=400 is no faster, and would make a large heap five times its size.
var ballast []byte //nolint:unused // it only has to be reachable

// TuneCollector suits the garbage collector to a server, unless GOGC or
// GOMEMLIMIT is set. Call it first, while the heap is fresh: memory that has
// been used before would be cleared, and so touched.
func TuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 64<<20)
	}
}
