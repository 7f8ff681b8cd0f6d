//go:build !linux

package tool

import "syscall"

// tiedToParent leaves the child in this process's group, so that Ctrl-C ends both.
func tiedToParent() *syscall.SysProcAttr { return nil }

// suspended takes a sent SIGSTOP as delivered: there is no /proc to ask.
func suspended(int) bool { return true }
