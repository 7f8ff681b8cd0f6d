package server

import (
	"runtime/debug"
	"syscall"
)

// hugeHeap is how much of the heap is advised: enough for a million keys.
const hugeHeap = 512 << 20

// preferHugePages asks for the heap to be on huge pages, where the kernel gives
// them only on request. Each call of grpc-go's touches fresh memory all over the
// heap, and with small pages much of its time goes to address translation.
//
// Go has no setting for this. But it keeps the addresses that it has had, and
// uses the lowest first, so advice on a block that is freed untouched stays in force.
func preferHugePages() {
	_ = syscall.Madvise(make([]byte, hugeHeap), syscall.MADV_HUGEPAGE) // a kernel without them is no fault
	debug.FreeOSMemory()
}
