//go:build linux

package main

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// tuneThreads fits Go's threads in beside Envoy's workers. It runs on Envoy's main
// thread. Its system calls only gain speed, so their errors are ignored.
func tuneThreads(workers int) {
	// A worker that calls into Go needs one of Go's processors, and would wait if
	// decisions or a reload had them all. So GOMAXPROCS, even if it is set, counts only Go's own.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + workers)

	// Calls from C keep the runtime's monitor thread awake, every 20 µs. So process.c
	// has Go start with coarse timers, which its threads inherit. That can't be undone
	// for the monitor, which is the point. For all the others it is undone here.
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) // back to this thread's default
	usualSlack, _ := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	onGoThreads(func() {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(usualSlack), 0, 0, 0)
		// When no core is idle, a thread that wakes under SCHED_BATCH lets the running
		// one finish its turn. It gets the same share of the CPU, in fewer switches.
		if attributes, err := unix.SchedGetAttr(0, 0); err == nil && attributes.Policy == unix.SCHED_NORMAL {
			attributes.Policy = unix.SCHED_BATCH
			_ = unix.SchedSetAttr(0, attributes, 0)
		}
	})
}

// onGoThreads runs f once on each of more threads than Go usually needs. Go
// reuses those that it has before it makes another, and never ends one.
func onGoThreads(f func()) {
	const forSystemCalls = 8
	count := runtime.GOMAXPROCS(0) + forSystemCalls
	var locked, done sync.WaitGroup
	locked.Add(count)
	for range count {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
			f()
		})
	}
	done.Wait()
}
