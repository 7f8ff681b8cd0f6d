package tool

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// tiedToParent has the kernel kill the child when this process ends. In a group
// of its own, the child is spared the terminal's Ctrl-C, and is stopped in order.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

// suspended reports whether every thread of a process is stopped.
func suspended(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid)) // the pattern is well formed
	for _, thread := range threads {
		if stat, err := os.ReadFile(thread); err == nil && !bytes.Contains(stat, []byte(") T ")) {
			return false
		}
	}
	return true
}
